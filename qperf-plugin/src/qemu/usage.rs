//! The CPU time and memory that QEMU's process has used, from `getrusage`.

use std::ffi::{c_int, c_long};
use std::time::Duration;

#[derive(Default)]
#[repr(C)]
struct TimeValue {
    seconds: c_long,
    #[cfg(target_os = "macos")]
    micros: c_int,
    #[cfg(not(target_os = "macos"))]
    micros: c_long,
}

#[derive(Default)]
#[repr(C)]
struct ResourceUsage {
    times: [TimeValue; 2],
    peak_memory: c_long,
    rest: [c_long; 13],
}

unsafe extern "C" {
    fn getrusage(who: c_int, usage: &mut ResourceUsage) -> c_int;
}

/// CPU time, and peak resident bytes.
pub fn usage() -> (Duration, u64) {
    const THIS_PROCESS: c_int = 0;
    const MEMORY_UNIT: u64 = if cfg!(target_os = "macos") { 1 } else { 1024 };
    let mut usage = ResourceUsage::default();
    // SAFETY: the structure has the layout of `struct rusage`. On failure it stays zero.
    unsafe { getrusage(THIS_PROCESS, &mut usage) };
    let time = |time: &TimeValue| Duration::new(time.seconds as u64, time.micros as u32 * 1000);
    (usage.times.iter().map(time).sum(), usage.peak_memory as u64 * MEMORY_UNIT)
}
