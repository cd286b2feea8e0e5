//! A process group that ends with this process, however that ends.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

use super::Scratch;
use crate::error::Error;

/// Waits for its input to close, and then cleans up and kills its own process group.
const SCRIPT: &str = r#"read _; rm -rf -- "$1"; kill -s KILL 0"#;

/// The same, but asks first, so that a build can delete the file that it is halfway through.
const PATIENT_SCRIPT: &str =
    r#"trap '' INT TERM; read _; kill -s TERM 0; sleep 1; rm -rf -- "$1"; kill -s KILL 0"#;

/// A group of its own also keeps a Ctrl-C from reaching its members first.
pub struct Watchdog(Child);

impl Watchdog {
    pub fn start(scratch: &Scratch) -> Result<Self, Error> {
        Self::run(SCRIPT, scratch)
    }

    pub fn patient(scratch: &Scratch) -> Result<Self, Error> {
        Self::run(PATIENT_SCRIPT, scratch)
    }

    fn run(script: &str, scratch: &Scratch) -> Result<Self, Error> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", script, "qperf-watchdog"]).arg(scratch.path()).process_group(0);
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
