//! A watchdog is a small shell that cleans up after the harness, however the harness ends. The shell
//! waits for its input to close, which is a pipe from the harness.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::error::Error;

const KILL_GROUP: &str = "read _; kill -s KILL 0";
/// SIGTERM comes first, so that a build can delete the file that it is halfway through.
const END_GROUP: &str = "trap '' INT TERM; read _; kill -s TERM 0; sleep 1; kill -s KILL 0";
const REMOVE_FOLDER: &str = r#"read _; rm -rf -- "$1""#;

/// A watchdog leads a process group of its own, which also keeps a Ctrl-C from reaching the group's
/// members before qperf.
pub struct Watchdog(Child);

impl Watchdog {
    /// A watchdog that kills its process group.
    pub fn start() -> Result<Self, Error> {
        Self::run(KILL_GROUP, None)
    }

    /// A watchdog that asks its process group to end, and kills the group a second later.
    pub fn patient() -> Result<Self, Error> {
        Self::run(END_GROUP, None)
    }

    /// A watchdog that removes a folder.
    pub fn removing(folder: &Path) -> Result<Self, Error> {
        Self::run(REMOVE_FOLDER, Some(folder))
    }

    fn run(script: &str, folder: Option<&Path>) -> Result<Self, Error> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", script, "qperf-watchdog"]).args(folder).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        shell.spawn().map(Self).map_err(Error::file("run", "/bin/sh".as_ref()))
    }

    pub fn signal_group(&self, signal: Signal) {
        // The watchdog is not reaped yet, so the group's id cannot have gone to anyone else.
        let _ = kill_process_group(Pid::from_child(&self.0), signal);
    }

    pub fn group(&self) -> i32 {
        self.0.id().cast_signed()
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.signal_group(Signal::KILL);
        let _ = self.0.wait();
    }
}
