//! Decides which task a vCPU's shadow stack belongs to, in a kernel whose current task can be read.
//!
//! Such a kernel has a *pointer* to that task. It changes the pointer a little before or after it
//! changes stacks, and the stack decides. The pointer decides only where no change of stacks goes with
//! it: while the kernel idles on the last task's stack, and in a kernel with one stack for all tasks.

use std::mem;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use qperf_format::recording::Task;

use super::parked::Left;
use super::shadow_stack::ShadowStack;

/// The low half of the kernel's pointer in QEMU's own memory, and the value that it had last.
pub struct Pointer {
    word: &'static AtomicU32,
    seen: u32,
}

static UNWATCHED: AtomicU32 = AtomicU32::new(0);

impl Default for Pointer {
    fn default() -> Self {
        Self::at(&UNWATCHED)
    }
}

impl Pointer {
    pub fn at(word: &'static AtomicU32) -> Self {
        Self { word, seen: word.load(Relaxed) }
    }

    #[inline(always)]
    pub fn has_changed(&self) -> bool {
        self.word.load(Relaxed) != self.seen
    }

    /// Whether the pointer has changed since the last call.
    pub fn take_change(&mut self) -> bool {
        mem::replace(self, Self::at(self.word)).seen != self.seen
    }

    pub fn is_watched(&self) -> bool {
        !std::ptr::eq(self.word, &UNWATCHED)
    }
}

/// Why the task is looked for.
pub enum Occasion<'a> {
    /// The stack may be another one. Unless it was only walked afresh, this is the stack that it replaced.
    Switch(Option<&'a mut Left>),
    /// A function has returned that may give its task another name.
    Rename,
    /// The pointer may have changed.
    Pointer,
}

#[derive(Default)]
pub struct RunningTask {
    pub pointer: Pointer,
    /// The task of the running stack.
    owner: Option<Task>,
    /// Whether the pointer is null, though the stack is a task's.
    pub is_idle: bool,
    /// Whether a parked stack has been resumed, which shows that tasks have stacks of their own.
    has_stacks: bool,
    /// Whether that is known beforehand. The stack that boots may still become the first task's.
    pub expects_stacks: bool,
    /// Whether the pointer still names the task from before the last switch.
    pub is_pointer_behind: bool,
    left_task: Option<u64>,
    /// The thread's instruction count at the last switch.
    switched_at: u64,
    /// When the stack last took the task that the pointer named, and its task before that.
    adoption: Option<(u64, Option<Task>)>,
}

impl RunningTask {
    /// The task that is charged for what runs.
    pub fn task(&self) -> Option<Task> {
        if self.is_idle { Some(Task::Nobody) } else { self.owner.clone() }
    }

    /// Whether the stack takes the next task that the pointer names.
    pub fn follows_pointer(&self) -> bool {
        let is_settled = self.has_stacks || self.expects_stacks && id(&self.owner).is_some();
        !is_settled || self.is_pointer_behind
    }

    /// Takes a task that does not come from the pointer.
    pub fn set(&mut self, stack: &mut ShadowStack, task: Option<Task>) {
        (stack.task, self.owner, self.is_idle) = (Some(task.clone()), task, false);
    }

    /// `named` is the task that the pointer names, and `now` is the thread's instruction count.
    pub fn update(
        &mut self,
        stack: &mut ShadowStack,
        named: Option<Task>,
        occasion: Occasion,
        now: u64,
    ) {
        let (own, is_null) = (stack.task.clone().flatten(), named == Some(Task::Nobody));
        let (last, was_idle) = (id(&self.owner), self.is_idle);
        let (takes_named, stays_idle) = match occasion {
            Occasion::Switch(left) => {
                let last = left.map_or(last, |left| self.leave(left, &named, now));
                let is_new = if is_null {
                    id(&own).is_none()
                } else {
                    id(&named).is_none_or(|it| Some(it) != last)
                };
                (is_new || stack.task.is_none(), false)
            }
            Occasion::Rename => (id(&named) == last, was_idle),
            Occasion::Pointer => {
                let is_other =
                    named.is_some() && (id(&named), is_null) != (last, own == Some(Task::Nobody));
                let adopts = is_other
                    && self.follows_pointer()
                    && (!is_null || self.is_pointer_behind || last.is_none());
                if adopts {
                    (self.adoption, self.is_pointer_behind) = (Some((now, own.clone())), false);
                }
                self.is_pointer_behind &= named.is_none() || id(&named) == self.left_task;
                (adopts || id(&named) == last, was_idle)
            }
        };
        let named_id = id(&named);
        // A task cannot always be read in user mode, where a new program starts a new stack.
        let own = if stack.task.is_some() { own } else { self.owner.take() };
        self.set(stack, named.filter(|_| takes_named).or(own));
        self.is_idle = self.pointer.is_watched()
            && id(&self.owner).is_some_and(|it| is_null || stays_idle && named_id != Some(it));
    }

    /// Called at a switch from the stack `left`. Returns the id of that stack's task.
    fn leave(&mut self, left: &mut Left, named: &Option<Task>, now: u64) -> Option<u64> {
        let since = mem::replace(&mut self.switched_at, now);
        // A change of the pointer late in the time slice has announced the next task.
        if let Some((at, former)) = self.adoption.take()
            && id(named) == id(&self.owner)
            && now.saturating_sub(at) < at.saturating_sub(since)
        {
            left.stack.task = Some(former);
        }
        let last = left.stack.task.as_ref().and_then(id);
        (self.is_pointer_behind, self.left_task) = (last.is_some() && last == id(named), last);
        self.has_stacks |= left.has_resumed;
        last
    }
}

fn id(task: &Option<Task>) -> Option<u64> {
    task.as_ref()?.id()
}
