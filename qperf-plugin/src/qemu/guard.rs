//! Keeps a panic from unwinding into QEMU.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static ABANDONED: AtomicU64 = AtomicU64::new(0);

#[inline(always)]
pub(super) fn guarded(callback: impl FnOnce()) {
    if catch_unwind(AssertUnwindSafe(callback)).is_err() {
        ABANDONED.fetch_add(1, Relaxed);
    }
}

/// How many callbacks ended in a panic.
pub fn abandoned_callbacks() -> u64 {
    ABANDONED.load(Relaxed)
}
