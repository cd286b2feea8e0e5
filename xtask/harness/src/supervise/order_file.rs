//! Gives the plugin its orders about checkpoints.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use qperf_format::checkpoint::{DONE, Order};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use crate::error::Error;
use crate::qemu::Process;
use crate::store::ORDERS_FILE;

const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// The file lasts only as long as the run.
pub struct OrderFile {
    path: PathBuf,
    file: File,
}

impl OrderFile {
    /// The plugin opens the file when the guest starts, which is after the first wait for QEMU.
    pub fn create(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(ORDERS_FILE);
        // A qperf that was killed leaves its file behind.
        let _ = fs::remove_file(&path);
        let file = File::create_new(&path).map_err(Error::file("create", &path))?;
        let created = Self { path, file };
        created.write(DONE).map(|()| created)
    }

    /// Returns once the plugin has obeyed, QEMU has ended or `gives_up` says so. A guest that is held
    /// stays so.
    pub fn give(
        &self,
        order: Order,
        qemu: &Process,
        gives_up: impl Fn() -> bool,
    ) -> Result<(), Error> {
        let mut number = [order as u8];
        self.write(number[0])?;
        while number != [DONE] && is_running(qemu) && !gives_up() {
            thread::sleep(POLL_INTERVAL);
            self.file.read_exact_at(&mut number, 0).map_err(Error::file("read", &self.path))?;
        }
        Ok(())
    }

    fn write(&self, number: u8) -> Result<(), Error> {
        self.file.write_all_at(&[number], 0).map_err(Error::file("write", &self.path))
    }
}

impl Drop for OrderFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// `Process::wait` would release a held guest, so this only peeks at the process.
fn is_running(qemu: &Process) -> bool {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let pid = Pid::from_raw(qemu.id().cast_signed());
    pid.is_some_and(|pid| matches!(waitid(WaitId::Pid(pid), peek), Ok(None)))
}
