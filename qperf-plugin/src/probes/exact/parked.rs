//! The shadow stacks of the tasks that are switched out, by what each task will come back with.

use std::collections::BTreeMap;

use qperf_format::address::Code;

use super::segments::Place;
use super::shadow_stack::{ShadowStack, StackPointer};

/// The stacks of tasks that have ended pile up. At this many, all are dropped.
const MOST_PARKED: usize = 1 << 15;
/// A task's saved registers take up fewer bytes of its stack than this.
const LARGEST_CONTEXT: u64 = 4096;
/// No more stacks than this are searched for one whose stack pointer is not known.
const MOST_SEARCHED: usize = 256;

/// What a task that is switched out will come back with.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resumption {
    /// This stack pointer is restored in this way.
    At(StackPointer, Restorer),
    /// A trap returns that has interrupted this function, where the stack pointer could not be read.
    /// The handler has left the stack at this address, which is likely just below that pointer.
    Above(u64, Option<Code>),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Restorer {
    /// This function loads the stack pointer.
    Load(Option<Code>),
    TrapReturn,
}

/// A stack that another has replaced.
pub struct Left {
    pub stack: ShadowStack,
    /// `None` if nothing can resume the stack.
    pub key: Option<Resumption>,
    /// Whether the next stack had been parked, and is not a new one.
    pub has_resumed: bool,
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

    /// Removes the stack that a trap's return to `place` resumes.
    pub fn remove_for_trap_return(
        &mut self,
        sp: Option<StackPointer>,
        place: Option<Place>,
    ) -> Option<ShadowStack> {
        let exact = sp.map(|sp| Resumption::At(sp, Restorer::TrapReturn));
        let key = (exact.filter(|it| self.stacks.contains_key(it)))
            .or_else(|| Some(self.nearest(sp?, place)?.1))
            .or_else(|| Some(self.interrupted_near(place?).find(|it| matches!(it.1, Resumption::Above(_, function) if function == place.and_then(|it| it.function)))?.1));
        self.remove(key?)
    }

    /// Removes the stack of a task that comes back in another way than it left, as when one function
    /// saves its registers and a trap's return restores them.
    pub fn remove_near(&mut self, sp: StackPointer, place: Option<Place>) -> Option<ShadowStack> {
        self.remove(self.near(sp, place)?.1)
    }

    /// Whether a parked stack fits `sp` better than the running one, which was left at `own`.
    pub fn has_nearer(
        &self,
        sp: StackPointer,
        place: Option<Place>,
        own: Option<StackPointer>,
    ) -> bool {
        let own = own.map_or(u64::MAX, |own| sp.0.wrapping_sub(own.0));
        self.nearest(sp, place).is_some_and(|(distance, _)| distance < own)
    }

    /// The stack that can go on at `place` and was parked least far below `sp`, with that distance.
    fn nearest(&self, sp: StackPointer, place: Option<Place>) -> Option<(u64, Resumption)> {
        let interrupted = place.into_iter().flat_map(|place| self.interrupted_near(place));
        let distances = interrupted.map(|(left_at, key)| (sp.0.wrapping_sub(left_at), key));
        distances.filter(|it| it.0 < LARGEST_CONTEXT).chain(self.near(sp, place)).min()
    }

    /// The stacks whose stack pointers are not known, and that can go on at `place`.
    fn interrupted_near(&self, place: Place) -> impl Iterator<Item = (u64, Resumption)> {
        let all = self.stacks.range(Resumption::Above(0, None)..).take(MOST_SEARCHED);
        all.filter_map(move |(&key, stack)| match (key, stack.traps().next()) {
            (Resumption::Above(left_at, _), Some((_, trap))) if trap.may_resume_at(&place) => {
                Some((left_at, key))
            }
            _ => None,
        })
    }

    /// The stack that was parked at `sp` or just below, with that distance, if it waits in a call that
    /// returns to `place` or in a trap that interrupted `sp`.
    fn near(&self, sp: StackPointer, place: Option<Place>) -> Option<(u64, Resumption)> {
        let lowest = (sp.0.saturating_sub(LARGEST_CONTEXT), None);
        let near =
            Resumption::At(lowest, Restorer::Load(None))..=Resumption::At(sp, Restorer::TrapReturn);
        let (&key, stack) = self.stacks.range(near).next_back()?;
        let Resumption::At((left_at, space), _) = key else { return None };
        let is_awaited = stack.traps().next().is_some_and(|(_, trap)| trap.sp == Some(sp))
            || place.is_some_and(|place| place.function.is_some() && stack.returns_to(&place));
        (is_awaited && space == sp.1).then_some((sp.0 - left_at, key))
    }
}
