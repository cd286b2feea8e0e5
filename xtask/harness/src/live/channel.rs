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

/// The longest usable `XDG_RUNTIME_DIR`, in bytes. A socket's whole path may have only 104.
const LONGEST_PARENT: usize = 70;
const MAX_MESSAGE_BYTES: u64 = 1 << 20;
/// The timeout for reading a request. The guest's console is not shown while qperf waits for one.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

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
        stream.set_read_timeout(Some(REQUEST_TIMEOUT)).ok()?;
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
    let mut ids = Vec::new();
    for entry in fs::read_dir(&folder).map_err(Error::file("read", &folder))?.flatten() {
        let Ok(id) = entry.file_name().to_string_lossy().parse() else { continue };
        match UnixStream::connect(entry.path()).map_err(|error| error.kind()) {
            Ok(_) => ids.push(id),
            // A killed qperf has left this socket behind.
            Err(ErrorKind::ConnectionRefused) => _ = fs::remove_file(entry.path()),
            Err(_) => {}
        }
    }
    ids.sort_unstable();
    Ok(ids)
}

/// Sends a request and waits for the reply. A start with a duration is answered only when its run is written.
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
    // An error means that the folder exists already, or else the next step fails too.
    let _ = DirBuilder::new().mode(0o700).create(&folder);
    let found = folder.symlink_metadata().map_err(Error::file("create", &folder))?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o077 != 0 {
        return Err(InputError::SharedSocketFolder(folder).into());
    }
    Ok(folder)
}
