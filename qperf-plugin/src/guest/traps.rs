//! Stores trap frames, the registers of interrupted code, so that a stack walk can get from a
//! handler to that code where the unwind rules cannot.
//!
//! A trap starts at a *vector* and runs *entry code*, which saves registers and then calls or jumps
//! to a *handler*, an ordinary function. While entry code runs, the trap frame belongs to the vCPU.
//! While a function that it called runs, the frame is keyed by that call's stack pointer, and so
//! survives a switch of tasks. The code that runs after such a call is entry code again.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use qperf_format::address::{Code, Location};
use qperf_format::arch::{Arch, Mode};

use super::endless::EndlessCalls;
use super::eviction::evict_if_full;
use super::machine::Machine;
use super::vectors::TrapFrame;
use crate::sync::lock;

/// How entry code reached the handler. A walk checks this before it trusts a trap frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HandlerEntry {
    /// By a call from the function that starts at this address. The number is the return address.
    CallFrom(Code, u64),
    /// By a jump to this handler. The number is what stood in the place of a return address.
    JumpTo(Code, u64),
}

/// A trap whose entry code is running.
#[derive(Clone, Copy)]
pub struct Entering {
    /// The entry code's mode, and a number that tells the vCPU from others on the same thread.
    owner: (Mode, u64),
    generation: u32,
    /// `None` if the interrupted registers are not known.
    pub frame: Option<TrapFrame>,
}

thread_local! {
    static ENTERING: RefCell<Vec<Entering>> = const { RefCell::new(Vec::new()) };
    /// The last call that entry code made on this thread.
    static LAST_CALL: Cell<Option<(HandlerEntry, TrapFrame)>> = const { Cell::new(None) };
}

pub struct TrapFrames {
    arch: &'static Arch,
    /// The return addresses of functions that never return. Like trap frames, they are not on the stack.
    pub endless: EndlessCalls,
    is_in_use: AtomicBool,
    /// Whether several vCPUs take their traps on one thread.
    shares_thread: AtomicBool,
    /// Counts the calls of `forget`. Each thread drops its `ENTERING` of earlier generations.
    generation: AtomicU32,
    /// The start of each function that has been seen to be entry code.
    entry_code: Mutex<Vec<Code>>,
    /// On a Cortex-M, the frame that each handler in assembly was last entered with, by its start.
    stacked: Mutex<HashMap<Code, TrapFrame>>,
    /// The frames of traps that have reached their handler, by the handler's first stack pointer.
    handled: Mutex<HashMap<u64, (HandlerEntry, TrapFrame)>>,
    /// The user stack for each trap frame, walked when the frame was first seen. The handlers of
    /// `exit` and `exec` free the program's pages, and then the stack can no longer be walked.
    user_stacks: Mutex<HashMap<TrapFrame, Box<[Location]>>>,
}

impl TrapFrames {
    pub fn new(arch: &'static Arch) -> Self {
        let (is_in_use, shares_thread, generation, handled, user_stacks) = Default::default();
        let (endless, entry_code, stacked) = Default::default();
        Self {
            arch,
            endless,
            is_in_use,
            shares_thread,
            generation,
            entry_code,
            stacked,
            handled,
            user_stacks,
        }
    }

    /// Drops all frames. Call this after traps have gone unseen, as a stored frame may be stale.
    pub fn forget(&self) {
        self.generation.fetch_add(1, Relaxed);
        lock(&self.handled).clear();
        lock(&self.stacked).clear();
        lock(&self.user_stacks).clear();
    }

    /// Called when a vector is found whose trap frames must be kept.
    pub fn begin(&self, shares_thread: bool) {
        self.shares_thread.store(shares_thread, Relaxed);
        self.is_in_use.store(true, Relaxed);
    }

    pub fn is_in_use(&self) -> bool {
        self.is_in_use.load(Relaxed)
    }

    pub fn add_entry_code(&self, function: Code) {
        lock(&self.entry_code).push(function);
    }

    pub fn is_entry_code(&self, function: Code) -> bool {
        lock(&self.entry_code).contains(&function)
    }

    /// Called at a Cortex-M's handler. `None` says that it was called like a function.
    pub fn enter_handler(&self, handler: Code, frame: Option<TrapFrame>) {
        match frame {
            Some(frame) => lock(&self.stacked).insert(handler, frame),
            None => lock(&self.stacked).remove(&handler),
        };
    }

    /// The frame that a Cortex-M's handler was last entered with.
    pub fn stacked_for(&self, handler: Code) -> Option<TrapFrame> {
        lock(&self.stacked).get(&handler).copied()
    }

    /// Called where the call `entry` returns to entry code, which goes on with the same trap.
    pub fn return_to_entry_code(
        &self,
        entry: HandlerEntry,
        mode: Mode,
        vcpu: &impl Machine,
    ) -> Option<()> {
        // Without a register that has the vCPU's number, nothing tells whose exit code runs.
        if self.shares_thread.load(Relaxed) && self.arch.cpu_id.is_none() {
            return None;
        }
        // The callee may have moved to the stack for handlers.
        let calls = [self.handled_at(vcpu.general(self.arch, self.arch.sp)?), LAST_CALL.take()];
        let (_, frame) = calls.into_iter().flatten().find(|it| it.0 == entry)?;
        self.enter(mode, Some(frame), vcpu);
        Some(())
    }

    /// Called at a vector, when entry code starts.
    pub fn enter(&self, mode: Mode, frame: Option<TrapFrame>, vcpu: &impl Machine) {
        let Some(owner) = self.owner(mode, vcpu) else { return };
        // Unfinished entry code with the same owner may be another vCPU's, if no register tells
        // vCPUs apart. Then neither frame can be trusted.
        let is_ambiguous = self.leave(mode, vcpu).is_some()
            && self.shares_thread.load(Relaxed)
            && self.arch.cpu_id.is_none();
        let frame = if is_ambiguous { None } else { frame };
        let entering = Entering { owner, generation: self.generation.load(Relaxed), frame };
        ENTERING.with_borrow_mut(|all| all.push(entering));
    }

    /// The trap whose entry code this vCPU is running in this mode, if any.
    pub fn entering(&self, mode: Mode, machine: &impl Machine) -> Option<Entering> {
        // Finding the owner may read a register, so the cheap tests come first.
        let has_any = self.is_in_use()
            && ENTERING.with_borrow_mut(|all| {
                all.retain(|it| it.generation == self.generation.load(Relaxed));
                !all.is_empty()
            });
        let owner = has_any.then(|| self.owner(mode, machine))??;
        ENTERING.with_borrow(|all| all.iter().find(|it| it.owner == owner).copied())
    }

    /// Called when entry code ends. Returns its trap.
    pub fn leave(&self, mode: Mode, machine: &impl Machine) -> Option<Entering> {
        let left = self.entering(mode, machine)?;
        ENTERING.with_borrow_mut(|all| all.retain(|it| it.owner != left.owner));
        Some(left)
    }

    /// Stores the frame for a handler that starts with this stack pointer. `None` removes the frame
    /// of an earlier trap.
    pub fn start_handler(&self, sp: u64, entry: HandlerEntry, frame: Option<TrapFrame>) {
        let mut handled = lock(&self.handled);
        LAST_CALL.set(frame.map(|frame| (entry, frame)));
        match frame {
            Some(frame) => evict_if_full(&mut handled).insert(sp, (entry, frame)),
            None => handled.remove(&sp),
        };
    }

    /// The frame for a handler that started with this stack pointer.
    pub fn handled_at(&self, sp: u64) -> Option<(HandlerEntry, TrapFrame)> {
        lock(&self.handled).get(&sp).copied()
    }

    pub fn wants_user_stack(&self, frame: &TrapFrame) -> bool {
        frame.mode == Mode::User && !lock(&self.user_stacks).contains_key(frame)
    }

    /// Stores a trap's user stack. `None` records a failed walk, so that it is not tried again.
    pub fn store_user_stack(&self, frame: TrapFrame, stack: Option<&[Location]>) {
        evict_if_full(&mut lock(&self.user_stacks)).insert(frame, stack.unwrap_or_default().into());
    }

    pub fn user_stack(&self, frame: &TrapFrame) -> Option<Box<[Location]>> {
        lock(&self.user_stacks).get(frame).filter(|stack| !stack.is_empty()).cloned()
    }

    /// The running vCPU's key in `ENTERING`. If no register has its number, the interrupted address
    /// is used.
    fn owner(&self, mode: Mode, machine: &impl Machine) -> Option<(Mode, u64)> {
        if !self.shares_thread.load(Relaxed) {
            return Some((mode, 0));
        }
        Some((mode, machine.register(self.arch.cpu_id.or(self.arch.trap_pc_in(mode))?)?))
    }
}
