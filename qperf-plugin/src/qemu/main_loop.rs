//! Lets a vCPU wait, before it halts, until QEMU's main loop is asleep.
//!
//! Under `-icount`, each iteration of the main loop skips the guest's clock ahead if all vCPUs are
//! halted. An iteration that falls between a halt and the vCPU thread's bookkeeping skips from a
//! stale time, or changes which vCPU runs next, so the run would not repeat. A main loop that is
//! asleep stays asleep until the bookkeeping is done.

use std::ffi::c_int;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;
use std::{process, thread};

use super::waiting;

const PAUSE: Duration = Duration::from_micros(20);
/// Linux's numbers for the signal and for its default action.
const SIGCONT: c_int = 18;
const SIG_DFL: usize = 0;

unsafe extern "C" {
    fn signal(number: c_int, handler: usize) -> usize;
}

/// The main thread's entry in `/proc`, which only Linux has.
pub struct MainLoop(Option<File>);

impl MainLoop {
    pub fn find() -> Self {
        let entry = File::open(format!("/proc/self/task/{}/stat", process::id())).ok();
        if entry.is_some() {
            // QEMU's `SIGCONT` handler is removed, as it would wake the main loop whenever a
            // suspended QEMU is continued. It only restores a terminal, and this QEMU has none.
            // SAFETY: the default action needs no handler.
            unsafe { signal(SIGCONT, SIG_DFL) };
        }
        Self(entry)
    }

    pub fn await_sleep(&self) {
        let is_awake = || self.state().is_some_and(|state| state != b'S');
        if is_awake() {
            waiting::visibly(|| {
                while is_awake() {
                    thread::sleep(PAUSE);
                }
            });
        }
    }

    /// The thread's state, such as `S` for asleep. It follows the thread's name in parentheses.
    fn state(&self) -> Option<u8> {
        let mut start = [0; 48];
        self.0.as_ref()?.read_at(&mut start, 0).ok()?;
        start.get(start.iter().rposition(|&byte| byte == b')')? + 2).copied()
    }
}
