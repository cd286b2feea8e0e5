//! What each trap interrupted, noted as it was taken. A note belongs to the vCPU while the trap's
//! entry code runs. Then it moves to the handler's stack, with which it outlasts a switch of tasks.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use qperf_format::address::{Code, Location};
use qperf_format::arch::{Arch, Mode};

use super::entrances::Interrupted;
use super::machine::Machine;
use super::memo::with_room;
use crate::sync::lock;

/// How a trap's entry code gave way to its handler.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HandOver {
    /// By a call from the function that starts here.
    CallFrom(Code),
    /// By a jump to the function that starts here, with this where a return address would be.
    JumpTo(Code, u64),
}

/// A trap whose entry code is running.
#[derive(Clone, Copy)]
pub struct Entering {
    /// The handler's mode, and what tells its vCPU from the others of the thread.
    owner: (Mode, u64),
    era: u32,
    /// The start of the function that holds the vector.
    pub vector: Code,
    /// `None` if it cannot be told.
    pub interrupted: Option<Interrupted>,
}

thread_local! {
    static ENTERING: RefCell<Vec<Entering>> = const { RefCell::new(Vec::new()) };
}

pub struct TrapFrames {
    arch: &'static Arch,
    has_any: AtomicBool,
    /// Whether several vCPUs take their traps on one thread.
    shares_thread: AtomicBool,
    /// How often all notes were dropped. Other threads drop theirs when they see that.
    era: AtomicU32,
    /// By the stack pointer with which the handler started.
    handled: Mutex<HashMap<u64, (HandOver, Interrupted)>>,
    /// The stack of each program's state, walked when that was first interrupted. A handler that
    /// ends or replaces a program frees its pages, and then nothing else tells.
    stacks: Mutex<HashMap<Interrupted, Box<[Location]>>>,
}

impl TrapFrames {
    pub fn new(arch: &'static Arch) -> Self {
        let (has_any, shares_thread, era, handled, stacks) = Default::default();
        Self { arch, has_any, shares_thread, era, handled, stacks }
    }

    /// Called when traps have gone unseen, as a note may now be that of an earlier one.
    pub fn forget(&self) {
        self.era.fetch_add(1, Relaxed);
        lock(&self.handled).clear();
        lock(&self.stacks).clear();
    }

    /// Called when a vector is found whose traps need notes.
    pub fn begin(&self, shares_thread: bool) {
        self.shares_thread.store(shares_thread, Relaxed);
        self.has_any.store(true, Relaxed);
    }

    pub fn has_any(&self) -> bool {
        self.has_any.load(Relaxed)
    }

    /// Called at a vector's first instruction.
    pub fn enter(
        &self,
        vector: Code,
        mode: Mode,
        state: Option<Interrupted>,
        machine: &impl Machine,
    ) {
        let Some(owner) = self.owner(mode, machine) else { return };
        // An entry that is still open may be another vCPU's. Then neither note can be trusted.
        let is_unclear = self.leave(mode, machine).is_some()
            && self.shares_thread.load(Relaxed)
            && self.arch.cpu_id.is_none();
        let interrupted = state.filter(|_| !is_unclear);
        let entering = Entering { owner, era: self.era.load(Relaxed), vector, interrupted };
        ENTERING.with_borrow_mut(|all| all.push(entering));
    }

    pub fn wants_stack_of(&self, state: &Interrupted) -> bool {
        state.mode == Mode::User && !lock(&self.stacks).contains_key(state)
    }

    /// `stack` is `None` if it has no root.
    pub fn keep_stack(&self, state: Interrupted, stack: Option<&[Location]>) {
        with_room(&mut lock(&self.stacks)).insert(state, stack.unwrap_or_default().into());
    }

    pub fn kept_stack(&self, state: &Interrupted) -> Option<Box<[Location]>> {
        lock(&self.stacks).get(state).filter(|stack| !stack.is_empty()).cloned()
    }

    /// Whether this thread is in any trap's entry code. It reads nothing of the guest.
    pub fn may_be_entering(&self) -> bool {
        self.has_any()
            && ENTERING.with_borrow_mut(|all| {
                all.retain(|it| it.era == self.era.load(Relaxed));
                !all.is_empty()
            })
    }

    pub fn entering(&self, mode: Mode, machine: &impl Machine) -> Option<Entering> {
        let owner = self.may_be_entering().then(|| self.owner(mode, machine))??;
        ENTERING.with_borrow(|all| all.iter().find(|it| it.owner == owner).copied())
    }

    /// Called when the entry code ends.
    pub fn leave(&self, mode: Mode, machine: &impl Machine) -> Option<Entering> {
        let left = self.entering(mode, machine)?;
        ENTERING.with_borrow_mut(|all| all.retain(|it| it.owner != left.owner));
        Some(left)
    }

    /// Replaces what is noted for a handler that starts with this stack pointer.
    pub fn hand_over(&self, sp: u64, how: HandOver, interrupted: Option<Interrupted>) {
        let mut handled = lock(&self.handled);
        match interrupted {
            Some(interrupted) => with_room(&mut handled).insert(sp, (how, interrupted)),
            None => handled.remove(&sp),
        };
    }

    /// The note for a handler that started with this stack pointer.
    pub fn handled_at(&self, sp: u64) -> Option<(HandOver, Interrupted)> {
        self.has_any().then(|| lock(&self.handled).get(&sp).copied())?
    }

    /// Where no register has the vCPU's number, the interrupted address stands in for it.
    fn owner(&self, mode: Mode, machine: &impl Machine) -> Option<(Mode, u64)> {
        if !self.shares_thread.load(Relaxed) {
            return Some((mode, 0));
        }
        Some((mode, machine.register(self.arch.cpu_id.or(self.arch.trap_pc_in(mode))?)?))
    }
}
