//! Keeps QEMU's RCU thread stopped while several vCPUs share one thread in time slices.
//!
//! QEMU frees old memory maps and hash tables on that thread, once no vCPU can be using them. Since
//! QEMU 10.2 the RCU thread ends the running vCPU's time slice when it has waited for 50 ms or has
//! much to free, which differs from run to run. While the thread is stopped, that memory stays in use.

use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use nix::sys::ptrace;
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

const THREAD_NAME: &str = "call_rcu\n";
/// How many pauses to wait for the thread to sleep. It may be stopped only then, as it holds no lock.
const PAUSES: usize = 5000;
const PAUSE: Duration = Duration::from_millis(1);

/// The thread runs again when this is dropped.
pub struct StoppedRcuThread(Pid);

impl StoppedRcuThread {
    /// Gives `None` if the host lets no process trace its child, or QEMU has no such thread.
    pub fn stop(qemu: u32) -> Option<Self> {
        let says = |task: &Path, file, text| {
            fs::read_to_string(task.join(file)).is_ok_and(|content| content.contains(text))
        };
        let tasks = Vec::from_iter(fs::read_dir(format!("/proc/{qemu}/task")).ok()?.flatten());
        // The thread has no name before QEMU 11.0. It is the first that QEMU starts, and Linux lists
        // threads in that order.
        let named = tasks.iter().find(|task| says(&task.path(), "comm", THREAD_NAME));
        let task = named.or(tasks.get(1))?;
        let id = Pid::from_raw(task.file_name().to_str()?.parse().ok()?);
        let mut pauses = (0..PAUSES).inspect(|_| thread::sleep(PAUSE));
        pauses.find(|_| says(&task.path(), "stat", ") S "))?;

        ptrace::seize(id, ptrace::Options::empty()).ok()?;
        let stopped = Self(id);
        ptrace::interrupt(id).ok()?;
        waitpid(id, Some(WaitPidFlag::__WALL)).ok().map(|_| stopped)
    }
}

impl Drop for StoppedRcuThread {
    fn drop(&mut self) {
        // A traced thread that has ended must be reaped before its process can be.
        if ptrace::detach(self.0, None).is_err() {
            let _ = waitpid(self.0, Some(WaitPidFlag::__WALL));
        }
    }
}
