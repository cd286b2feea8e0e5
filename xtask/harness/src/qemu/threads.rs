//! QEMU's threads, as `/proc` shows them. They tell a QEMU that has nothing to do from one that the
//! host holds up, which no clock can. Looking at them does not wake QEMU's main loop either.

use std::fs;
use std::os::unix::net::UnixStream;

use qperf_format::hold::WAITING_THREAD;

pub struct Threads {
    process: i32,
}

#[derive(PartialEq)]
struct Thread {
    is_asleep: bool,
    /// It is in the plugin, and goes on by itself.
    is_waiting: bool,
    /// How often it has gone to sleep.
    sleeps: u64,
}

impl Threads {
    /// Those of the process at the other end, which a wrapper script may have started.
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

    /// The same, and no vCPU was waiting inside the plugin for something other than a hold's end.
    pub fn are_idle(&self) -> bool {
        self.all_at_once(|thread| thread.is_asleep && !thread.is_waiting)
    }

    pub fn main_loop_sleeps(&self) -> Option<u64> {
        self.thread(&self.process.to_string()).map(|thread| thread.sleeps)
    }

    /// One thread can wake another between the reads, but then a second pass gives other counts.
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
