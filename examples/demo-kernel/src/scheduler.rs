//! Preemptive round-robin scheduling on one CPU.
//!
//! A task that is not running is the trap frame on its own stack. The boot code is the idle task:
//! it runs only when no other can.

use alloc::collections::VecDeque;
use core::sync::atomic::{AtomicUsize, Ordering};

use crate::arch::{self, TrapFrame};
use crate::lock::Lock;

const MAX_TASKS: usize = 2;

#[repr(align(4096))]
struct Stack {
    _bytes: [u8; 64 * 1024],
}

static mut STACKS: [Stack; MAX_TASKS] = [const { Stack { _bytes: [0; _] } }; _];
static STACKS_TAKEN: AtomicUsize = AtomicUsize::new(0);

static SCHEDULER: Lock<Scheduler> =
    Lock::new(Scheduler { running: Running::Idle, ready: VecDeque::new(), idle_frame: 0 });

#[derive(Clone, Copy)]
pub struct Task {
    /// The idle task is 0.
    pub id: usize,
    pub name: &'static str,
    pub body: fn(),
}

struct Scheduler {
    running: Running,
    /// Each task, and the address of its trap frame.
    ready: VecDeque<(Task, usize)>,
    idle_frame: usize,
}

enum Running {
    Idle,
    Task(Task),
    /// A task that has returned, and waits to be switched away from.
    Finished,
}

/// Runs the tasks, and returns when all have.
pub fn run_to_completion(tasks: [Task; MAX_TASKS]) {
    let tasks = tasks.map(|task| (task, prepare_stack()));
    SCHEDULER.with(|scheduler| scheduler.ready.extend(tasks));
    while !SCHEDULER.with(|scheduler| scheduler.ready.is_empty()) {
        arch::wait_for_interrupt();
    }
}

/// Takes a stack, and puts a frame on it from which the return from a trap starts the task.
fn prepare_stack() -> usize {
    let index = STACKS_TAKEN.fetch_add(1, Ordering::Relaxed);
    // SAFETY: the index is checked and used once, so nothing else refers to this stack.
    unsafe {
        let top = (&raw mut STACKS[index]).add(1);
        let frame = top.cast::<TrapFrame>().sub(1);
        frame.write(TrapFrame::for_new_task(top.addr()));
        frame.expose_provenance()
    }
}

/// Puts the interrupted task at the back of the queue, and returns the frame of the next.
pub fn preempt(interrupted: *mut TrapFrame) -> *mut TrapFrame {
    let interrupted = interrupted.expose_provenance();
    SCHEDULER.with(|scheduler| {
        match scheduler.running {
            Running::Idle => scheduler.idle_frame = interrupted,
            // The task left the queue to run, so there is room without allocating.
            Running::Task(task) => scheduler.ready.push_back((task, interrupted)),
            Running::Finished => {}
        }
        let (running, frame) = match scheduler.ready.pop_front() {
            Some((task, frame)) => (Running::Task(task), frame),
            None => (Running::Idle, scheduler.idle_frame),
        };
        match running {
            Running::Task(task) => qperf_guest_hooks::task_switch(task.id, task.name),
            _ => qperf_guest_hooks::task_switch(0, "idle"),
        }
        scheduler.running = running;
        frame as *mut TrapFrame
    })
}

/// The outermost Rust function of every task.
pub extern "C" fn run_task() -> ! {
    let body = SCHEDULER.with(|scheduler| match scheduler.running {
        Running::Task(task) => task.body,
        _ => unreachable!("a task started without being scheduled"),
    });
    body();
    SCHEDULER.with(|scheduler| scheduler.running = Running::Finished);
    loop {
        arch::wait_for_interrupt();
    }
}
