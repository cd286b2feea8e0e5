//! One call of `stand-in.sh`, the script that a launcher runs in place of QEMU. The script writes its
//! arguments and environment into a folder of its own, and waits on a pipe there for an answer.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use qperf_analyzer::internal::qemu_options::options;
use rustix::process::{Pid, test_kill_process};

use crate::job::Surroundings;

pub const QEMU_PREFIX: &str = "qemu-system-";

pub fn is_launcher(program: &str) -> bool {
    let name = program.rsplit('/').next().unwrap_or(program);
    !name.contains(QEMU_PREFIX) && name != "qemu-kvm"
}

pub fn boots_guest(arguments: &[String]) -> bool {
    !options(arguments).any(|option| option.is_query())
}

pub struct Call {
    /// The path of the QEMU that was meant, or else its name, such as `qemu-system-arm`.
    pub name: String,
    pub arguments: Vec<String>,
    pub surroundings: Surroundings,
    process: Option<Pid>,
    /// The pipe stays open, so that the stand-in sees it close if the harness dies.
    answer: File,
}

impl Call {
    /// Takes the next call that waits in the folder `calls`.
    pub fn take(calls: &Path) -> io::Result<Option<Self>> {
        let mut folders = fs::read_dir(calls)?.flatten().map(|entry| entry.path());
        let Some(folder) = folders.find(|it| fs::remove_file(it.join("ready")).is_ok()) else {
            return Ok(None);
        };
        let answer = File::options().read(true).write(true).open(folder.join("answer"))?;
        let words = fields(&folder.join("arguments"))?.into_iter().map(OsString::into_string);
        let words = words.collect::<Result<Vec<_>, _>>();
        let words = words.map_err(|word| io::Error::other(format!("{word:?} is not UTF-8")))?;
        let [current, name, arguments @ ..] = &words[..] else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let variable = |field: &OsString| {
            let mut parts = field.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
            Some((parts.next()?.into(), parts.next()?.into()))
        };
        let environment =
            fields(&folder.join("environment"))?.iter().filter_map(variable).collect();
        Ok(Some(Self {
            name: name.clone(),
            arguments: arguments.into(),
            surroundings: Surroundings { folder: current.into(), environment, log: None },
            process: folder.file_name().and_then(|id| Pid::from_raw(id.to_str()?.parse().ok()?)),
            answer,
        }))
    }

    pub fn is_waiting(&self) -> bool {
        self.process.is_none_or(|process| test_kill_process(process).is_ok())
    }

    /// The program that the launcher would have got without the stand-in.
    pub fn real_program(&self) -> Option<PathBuf> {
        let Surroundings { folder, environment, .. } = &self.surroundings;
        if self.name.contains('/') {
            return Some(folder.join(&self.name));
        }
        let path = environment.iter().find(|(name, _)| name == "PATH").map(|(_, path)| path);
        let folders = path.into_iter().flat_map(std::env::split_paths);
        folders.map(|it| folder.join(it).join(&self.name)).find(|program| program.is_file())
    }

    /// Tells the stand-in to execute this program with the same arguments.
    pub fn run(&mut self, program: &Path) {
        self.reply("run", program);
    }

    /// Tells the stand-in to exit as QEMU did, after passing on the console if there was one.
    pub fn exit(&mut self, status: i32, console: &Path) {
        self.reply(&status.to_string(), console);
    }

    fn reply(&mut self, verb: &str, path: &Path) {
        // The write can neither block nor fail, as the pipe is empty and the harness is a reader too.
        let lines = [verb.as_bytes(), path.as_os_str().as_bytes(), b""].join(&b'\n');
        let _ = self.answer.write_all(&lines);
    }
}

/// The NUL-terminated fields of a file.
fn fields(path: &Path) -> io::Result<Vec<OsString>> {
    let bytes = fs::read(path)?;
    let fields = bytes.strip_suffix(&[0]).unwrap_or(&bytes).split(|&byte| byte == 0);
    Ok(fields.map(|field| OsStr::from_bytes(field).into()).collect())
}
