//! Waits for what other processes do, however slow the host is.

use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::printed::Printed;

#[track_caller]
pub fn wait_until(what: &str, is_true: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_true() {
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

pub fn has_ended(process: Pid) -> bool {
    let id = process.as_raw_nonzero().to_string();
    let state = Command::new("ps").args(["-o", "stat=", "-p", &id]).output();
    matches!(state.unwrap().stdout.trim_ascii().first(), None | Some(b'Z'))
}

/// Sends Ctrl-C to qperf, which must then exit with status 0.
#[track_caller]
pub fn interrupt(qperf: Child) -> Printed {
    kill_process(Pid::from_child(&qperf), Signal::INT).unwrap();
    Printed::expecting(0, qperf.wait_with_output().unwrap())
}
