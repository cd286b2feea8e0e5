//! Takes the host's orders about checkpoints.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::thread;
use std::time::Duration;

use qperf_format::checkpoint::{DONE, Order};

use crate::sync::spawn;

const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Calls `obey` on a thread of its own, as a guest that waits at its prompt may run no instruction.
/// A QEMU that was started by hand has no such file, as nothing types into its guest.
pub fn follow(path: &Path, obey: impl Fn(Order) + Send + 'static) {
    let Ok(file) = File::options().read(true).write(true).open(path) else { return };
    spawn("qperf orders", move || {
        let mut number = [DONE];
        while file.read_exact_at(&mut number, 0).is_ok() {
            if let Some(order) = Order::numbered(number[0]) {
                obey(order);
                if file.write_all_at(&[DONE], 0).is_err() {
                    break;
                }
            }
            thread::sleep(POLL_INTERVAL);
        }
    });
}
