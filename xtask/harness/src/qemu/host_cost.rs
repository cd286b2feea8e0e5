//! Measures what QEMU costs the host: its CPU time, and optionally the counters of `perf stat`.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use rustix::process::{Pid, Signal, kill_process};
use serde::Serialize;
use wait_timeout::ChildExt;

use super::Process;
use crate::error::{Error, InputError};
use crate::job::HostFlags;

pub const HOST_TIME_FILE: &str = "host-time.json";
pub const HOST_PERF_FILE: &str = "host-perf.csv";
/// How long `perf` gets to write its counts.
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Serialize)]
pub struct HostTime {
    version: u32,
    pub wall_seconds: f64,
    pub user_seconds: f64,
    pub system_seconds: f64,
}

/// The user and system time, in microseconds, of the child processes that have ended so far.
pub struct ChildTime([f64; 2]);

impl ChildTime {
    pub fn now() -> Self {
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).expect("a valid request");
        Self([usage.user_time(), usage.system_time()].map(|time| time.num_microseconds() as f64))
    }

    pub fn elapsed(self, wall_seconds: f64) -> HostTime {
        let now = Self::now();
        let [user_seconds, system_seconds] = [0, 1].map(|kind| (now.0[kind] - self.0[kind]) / 1e6);
        HostTime { version: 1, wall_seconds, user_seconds, system_seconds }
    }
}

/// A `perf stat` that ends when QEMU does. It attaches, since running QEMU under it would hide a crash.
pub struct PerfStat(Child);

impl PerfStat {
    /// Fails before the run if perf would fail during it.
    pub fn check(flags: &HostFlags) -> Result<(), Error> {
        let said = match Self::command(flags).arg("true").output() {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
            Err(error) => error.to_string(),
        };
        Err(InputError::PerfStat(said).into())
    }

    pub fn attach(flags: &HostFlags, qemu: &Process, output: &Path) -> Result<Self, Error> {
        let mut perf = Self::command(flags);
        perf.args(["-p", &qemu.id().to_string(), "-o"]).arg(output).stderr(Stdio::null());
        perf.spawn().map(Self).map_err(Error::file("run", "perf".as_ref()))
    }

    fn command(flags: &HostFlags) -> Command {
        let mut perf = Command::new("perf");
        perf.args(["stat", "-x,"]).stdin(Stdio::null()).stdout(Stdio::null());
        perf.args(flags.host_perf_events.iter().flat_map(|events| ["-e", events]));
        perf
    }
}

impl Drop for PerfStat {
    fn drop(&mut self) {
        // An interrupt makes `perf` write its counts.
        let _ = kill_process(Pid::from_child(&self.0), Signal::INT);
        if !matches!(self.0.wait_timeout(TIMEOUT), Ok(Some(_))) {
            let _ = self.0.kill().and_then(|()| self.0.wait());
        }
    }
}
