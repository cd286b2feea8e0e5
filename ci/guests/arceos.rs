//! Two tasks work in turn, 1 : 2, and are stored as in ArceOS and StarryOS for riscv64.

#![no_std]

use core::arch::asm;
use core::hint::black_box;

struct TaskId(u64);

struct SpinLock<T> {
    is_locked: bool,
    data: T,
}

struct TaskInner {
    id: TaskId,
    name: SpinLock<&'static str>,
}

struct RRTask<T, const SLICE: usize> {
    inner: T,
    time_slice: isize,
}

struct CurrentThreadHeader {
    context: usize,
    epoch: usize,
}

#[unsafe(no_mangle)]
static __CPU_LOCAL_AREA_PREFIX: u8 = 0;

#[inline(never)]
fn work(id: u64, name: &'static str, shares: usize) {
    let inner = TaskInner { id: TaskId(id), name: SpinLock { is_locked: false, data: name } };
    let task = RRTask::<_, 5> { inner, time_slice: 5 };
    let header = CurrentThreadHeader { context: black_box(&raw const task).addr(), epoch: 1 };
    black_box((task.time_slice, task.inner.id.0, task.inner.name.is_locked, task.inner.name.data));
    black_box((header.context, header.epoch, &__CPU_LOCAL_AREA_PREFIX));
    // SAFETY: nothing else uses `tp`, and the loop changes only its own counter.
    unsafe {
        asm!(
            "mv tp, {header}", "2: addi {rounds}, {rounds}, -1", "bnez {rounds}, 2b", "li tp, 0",
            header = in(reg) &header, rounds = inout(reg) shares * 200_000 => _,
        );
    }
}

#[unsafe(no_mangle)]
extern "C" fn guest_main() {
    work(7, "init", 1);
    work(8, "shell", 2);
}
