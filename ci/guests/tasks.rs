//! Two tasks work in turn, 1 : 2, and then the kernel works as much as the first with no task.

#![no_std]

use core::arch::asm;
use core::cell::UnsafeCell;
use core::hint::black_box;

struct Id(u64);

struct Task {
    id: Id,
    name: &'static str,
}

struct Shared<T>(UnsafeCell<T>);

// SAFETY: there is one vCPU.
unsafe impl<T> Sync for Shared<T> {}

mod scheduler {
    use super::{Shared, Task, UnsafeCell};

    pub static CURRENT: Shared<Option<&Task>> = Shared(UnsafeCell::new(None));
}

static TASKS: [Task; 2] = [Task { id: Id(7), name: "init" }, Task { id: Id(8), name: "shell" }];

#[inline(never)]
fn work(task: Option<&'static Task>, shares: usize) {
    // SAFETY: nothing else refers to it.
    unsafe { scheduler::CURRENT.0.get().write_volatile(task) };
    black_box((&scheduler::CURRENT, task.map(|task| (task.id.0, task.name))));
    let mut rounds = shares * 200_000;
    while rounds > 0 {
        rounds -= 1;
        // SAFETY: the assembly is empty.
        unsafe { asm!("/* {} */", inout(reg) rounds, options(nostack)) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn guest_main() {
    work(Some(&TASKS[0]), 1);
    work(Some(&TASKS[1]), 2);
    work(None, 1);
}
