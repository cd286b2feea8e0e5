//! The shadow stacks of the tasks that are switched out, by what each task will come back with.

use std::collections::BTreeMap;

use qperf_format::address::Code;

use super::segments::Place;
use super::shadow_stack::{ShadowStack, StackPointer};

/// The stacks of tasks that have ended pile up. At this many, all are dropped.
const MOST_PARKED: usize = 1 << 15;
/// A task's saved registers take up fewer bytes of its stack than this.
const LARGEST_CONTEXT: u64 = 4096;

/// What a task that is switched out will come back with.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resumption {
    /// This stack pointer is restored in this way.
    At(StackPointer, Restorer),
    /// A trap returns to this function, where the stack pointer could not be read.
    TrapReturnTo(Option<Code>),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Restorer {
    /// This function loads the stack pointer.
    Load(Option<Code>),
    TrapReturn,
}

#[derive(Default)]
pub struct Parked {
    stacks: BTreeMap<Resumption, ShadowStack>,
    /// Whether a task has been switched out by a function that served its system call or interrupt,
    /// which shows that the kernel has a stack for each program.
    pub has_kernel_stacks: bool,
}

impl Parked {
    pub fn insert(&mut self, key: Resumption, stack: ShadowStack) {
        if self.stacks.len() >= MOST_PARKED {
            self.stacks.clear();
        }
        self.has_kernel_stacks |=
            matches!(key, Resumption::At(_, Restorer::Load(_))) && stack.serves_a_program();
        self.stacks.insert(key, stack);
    }

    pub fn remove(&mut self, key: Resumption) -> Option<ShadowStack> {
        self.stacks.remove(&key)
    }

    /// Removes the stack of a task that comes back in another way than it left, as when one function
    /// saves its registers and a trap's return restores them. That stack was parked at `sp` or just
    /// below, and waits in a call that returns to `place` or in a trap that interrupted `sp`.
    pub fn remove_near(&mut self, sp: StackPointer, place: Option<Place>) -> Option<ShadowStack> {
        let lowest = (sp.0.saturating_sub(LARGEST_CONTEXT), None);
        let near =
            Resumption::At(lowest, Restorer::Load(None))..=Resumption::At(sp, Restorer::TrapReturn);
        let (&key, stack) = self.stacks.range(near).next_back()?;
        let is_awaited = stack.traps().next().is_some_and(|(_, trap)| trap.sp == Some(sp))
            || place.is_some_and(|place| place.function.is_some() && stack.returns_to(&place));
        let is_same_space = matches!(key, Resumption::At((_, space), _) if space == sp.1);
        (is_awaited && is_same_space).then(|| self.stacks.remove(&key))?
    }
}
