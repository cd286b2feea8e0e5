//! Reads the states of QEMU's threads from `/proc`. Unlike a timeout, this distinguishes an idle QEMU
//! from one that a busy host has descheduled. Unlike a monitor command, it does not wake the main loop.

use std::fs;
use std::os::unix::net::UnixStream;

use qperf_format::link::WAITING_THREAD;

pub struct Threads {
    process: i32,
}

#[derive(PartialEq)]
struct Thread {
    is_asleep: bool,
    /// Whether the thread waits inside the plugin, and will go on by itself.
    is_waiting: bool,
    /// How often the thread has gone to sleep.
    sleeps: u64,
}

impl Threads {
    /// The threads of the process at the socket's other end. That need not be our child, as QEMU may
    /// be started by a wrapper script.
    #[cfg(target_os = "linux")]
    pub fn of_peer(socket: &UnixStream) -> Option<Self> {
        let process = rustix::net::sockopt::socket_peercred(socket).ok()?.pid;
        let threads = Self { process: process.as_raw_nonzero().get() };
        threads.main_loop_sleeps().map(|_| threads)
    }

    #[cfg(not(target_os = "linux"))]
    pub fn of_peer(_: &UnixStream) -> Option<Self> {
        None
    }

    /// Whether there was a moment, during this call, at which no thread could run.
    pub fn are_asleep(&self) -> bool {
        self.all_at_once(|thread| thread.is_asleep)
    }

    /// Whether all threads slept at one moment, and none of them was waiting inside the plugin for
    /// something other than the end of a sync point.
    pub fn are_idle(&self) -> bool {
        self.all_at_once(|thread| thread.is_asleep && !thread.is_waiting)
    }

    pub fn main_loop_sleeps(&self) -> Option<u64> {
        self.thread(&self.process.to_string()).map(|thread| thread.sleeps)
    }

    /// Whether all threads passed the test at one moment. One thread can wake another between the
    /// reads, so they are read twice, and their counts of sleeps must not have changed.
    fn all_at_once(&self, test: fn(&Thread) -> bool) -> bool {
        let pass = || -> Option<Vec<_>> {
            let entries = fs::read_dir(format!("/proc/{}/task", self.process)).ok()?;
            entries.map(|it| self.thread(it.ok()?.file_name().to_str()?).filter(test)).collect()
        };
        pass().is_some_and(|first| Some(first) == pass())
    }

    fn thread(&self, id: &str) -> Option<Thread> {
        let status = fs::read_to_string(format!("/proc/{}/task/{id}/status", self.process)).ok()?;
        let field = |name| status.lines().find_map(|line| Some(line.strip_prefix(name)?.trim()));
        Some(Thread {
            // A `t` is the RCU thread, which qperf keeps stopped. A signal's stop shows as `T`.
            is_asleep: field("State:")?.starts_with(['S', 't']),
            is_waiting: field("Name:")?.as_bytes() == WAITING_THREAD.to_bytes(),
            sleeps: field("voluntary_ctxt_switches:")?.parse().ok()?,
        })
    }
}
