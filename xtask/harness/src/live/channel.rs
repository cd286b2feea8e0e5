//! How `start`, `stop` and `status` reach a running qperf: a socket named after its process,
//! in a folder that only its user can enter. A request and its reply are one line of JSON each.

use std::fs::{self, DirBuilder};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, process};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, InputError};

/// Leaves room for our own names within the 104 bytes that a socket's path may have.
const LONGEST_PARENT: usize = 70;
const MAX_MESSAGE_BYTES: u64 = 1 << 20;
/// The longest that a silent caller can hold up the console.
const REQUEST_TIME: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub enum Request {
    Start { duration: Option<Duration> },
    Stop,
    Status,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Started,
    Status { guest: String, sampling_for: Option<Duration>, runs: usize },
    Run { page: PathBuf, summary: String, warnings: Vec<String> },
    Refused(String),
}

pub struct Listener {
    socket: UnixListener,
    path: PathBuf,
}

pub struct Caller(UnixStream);

impl Listener {
    pub fn open() -> Result<Self, Error> {
        let path = private_folder()?.join(process::id().to_string());
        // A killed qperf with the same process id leaves its socket behind.
        let _ = fs::remove_file(&path);
        let listen = || {
            let socket = UnixListener::bind(&path)?;
            fs::set_permissions(&path, fs::Permissions::from_mode(0o600))?;
            socket.set_nonblocking(true).map(|()| socket)
        };
        let socket = listen().map_err(Error::file("listen on", &path))?;
        Ok(Self { socket, path })
    }

    pub fn next_request(&self) -> Option<(Request, Caller)> {
        let (stream, _) = self.socket.accept().ok()?;
        stream.set_nonblocking(false).ok()?;
        stream.set_read_timeout(Some(REQUEST_TIME)).ok()?;
        Some((receive(&stream).ok()?, Caller(stream)))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl Caller {
    pub fn reply(self, reply: &Reply) {
        // A caller that has left wants no reply.
        let _ = send(&self.0, reply);
    }
}

/// The process id of each qperf of this user that can be controlled.
pub fn running() -> Result<Vec<u32>, Error> {
    let folder = private_folder()?;
    let entries = fs::read_dir(&folder).map_err(Error::file("read", &folder))?.flatten();
    let mut ids: Vec<u32> = entries
        .filter_map(|entry| {
            let id = entry.file_name().to_str()?.parse().ok()?;
            let connected = UnixStream::connect(entry.path());
            if connected.as_ref().is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
                let _ = fs::remove_file(entry.path());
            }
            connected.is_ok().then_some(id)
        })
        .collect();
    ids.sort_unstable();
    Ok(ids)
}

/// Waits for the reply, which to a timed start is the finished run.
pub fn ask(process: u32, request: &Request) -> Result<Reply, Error> {
    let stream = UnixStream::connect(private_folder()?.join(process.to_string()));
    let reply = stream.and_then(|stream| send(&stream, request).and_then(|()| receive(&stream)));
    reply.map_err(|_| InputError::NoAnswer(process).into())
}

fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

fn receive<T: DeserializeOwned>(stream: &UnixStream) -> io::Result<T> {
    let mut line = String::new();
    BufReader::new(stream.take(MAX_MESSAGE_BYTES)).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

fn private_folder() -> Result<PathBuf, Error> {
    let user = rustix::process::geteuid().as_raw();
    let is_usable = |parent: &PathBuf| {
        parent.is_absolute() && parent.is_dir() && parent.as_os_str().len() <= LONGEST_PARENT
    };
    let parent = env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from).filter(is_usable);
    let folder = parent.as_deref().unwrap_or(Path::new("/tmp")).join(format!("qperf-live-{user}"));
    // If this fails, so does the next step, or else the folder was there.
    let _ = DirBuilder::new().mode(0o700).create(&folder);
    let found = folder.symlink_metadata().map_err(Error::file("create", &folder))?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o077 != 0 {
        return Err(InputError::SharedSocketFolder(folder).into());
    }
    Ok(folder)
}
