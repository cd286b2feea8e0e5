//! Keeps QEMU's main loop out of the way while a vCPU halts.
//!
//! Under `-icount`, each round of the main loop skips the guest's clock ahead if all vCPUs are
//! halted. A round that falls between a halt and the vCPU thread's bookkeeping skips from a stale
//! time, or changes which vCPU runs next. A main loop that is asleep stays so until that is done.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};
use std::{process, thread};

const PAUSE: Duration = Duration::from_micros(20);
/// A main loop that is busy for this long is not about to sleep.
const PATIENCE: Duration = Duration::from_secs(1);

/// The main thread's entry in `/proc`, which only Linux has.
pub struct MainLoop(Option<File>);

impl MainLoop {
    pub fn find() -> Self {
        Self(File::open(format!("/proc/self/task/{}/stat", process::id())).ok())
    }

    pub fn await_sleep(&self) {
        let began = Instant::now();
        while self.state().is_some_and(|state| state != b'S') && began.elapsed() < PATIENCE {
            thread::sleep(PAUSE);
        }
    }

    /// The letter after the thread's name, which is in parentheses.
    fn state(&self) -> Option<u8> {
        let mut start = [0; 48];
        self.0.as_ref()?.read_at(&mut start, 0).ok()?;
        start.get(start.iter().rposition(|&byte| byte == b')')? + 2).copied()
    }
}
