//! A [`Switch`] is a change of the running task, as one probe finds it and another times it.

use qperf_format::address::Location;
use qperf_format::recording::{Task, WalkEnd};

/// What tells a task from all others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TaskKey {
    /// The id that the kernel or its hook gives the task.
    Id(u64),
    /// The serial number of the task's stack.
    Stack(u64),
    /// The kernel says that no task runs, though it is still on the last task's stack.
    Idle,
}

#[derive(Clone)]
pub struct Runner {
    pub key: TaskKey,
    /// The task as the kernel's own data has it.
    pub task: Option<Task>,
}

pub struct Switch {
    pub last: Runner,
    pub next: Runner,
    /// The stack on which the last task waits, leaf first. It is `None` if that task cannot come
    /// back, and empty in a run that stores no such stacks.
    pub stack: Option<(Vec<Location>, WalkEnd)>,
}

impl Runner {
    /// The task of the stack with this serial number. A hook or an address space may change at another
    /// moment than the stack does, so only what was read from the kernel identifies the task.
    pub fn of(task: Option<Task>, serial: u64) -> Self {
        let task = task.filter(|it| matches!(it, Task::Observed { .. } | Task::Nobody));
        Self {
            key: task.as_ref().and_then(Task::id).map_or(TaskKey::Stack(serial), TaskKey::Id),
            task,
        }
    }
}
