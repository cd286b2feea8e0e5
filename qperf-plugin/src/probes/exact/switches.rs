//! The follower's moves that may lead to another task: a return from a trap, and the end of a function
//! that has loaded the stack pointer. Each parks the running shadow stack if it resumes another.

use std::mem;

use qperf_format::arch::Mode;
use qperf_format::recording::Transfer;

use super::counters::NO_COUNTER;
use super::follower::Follower;
use super::parked::{Left, Restorer, Resumption};
use super::segments::{Exit, Segment};
use super::shadow_stack::{Frame, ShadowStack, StackPointer, Trap};
use super::target::Target;
use crate::sync::lock;

/// A trap's entry code takes fewer bytes of the interrupted stack than this.
const LARGEST_TRAP_FRAME: u64 = 4096;

impl Follower<'_> {
    /// Called as control leaves a function. If that function has loaded the stack pointer of a parked
    /// task, this goes on with that task's stack. Returns whether the transfer is done with.
    pub(super) fn switch_tasks(&mut self, from: &Segment, to: &Target) -> bool {
        let Some(&Frame::Load { before, after }) = self.stack.frames.last() else { return false };
        // Exit code that several switches share is still the leaving task's, until the trap's return.
        let enters_exit_code = || to.place.is_some_and(|place| self.is_exit_code(&place));
        // A function that only borrows a stack comes back through its frame pointer, which is no load.
        let is_back = || {
            let height =
                |base: StackPointer| to.sp().map_or(u64::MAX, |sp| sp.0.wrapping_sub(base.0));
            to.place.is_some_and(|place| self.stack.returns_to(&place))
                && before.1 == after.1
                && height(before) < height(after).min(LARGEST_TRAP_FRAME)
        };
        if before == after || from.shape.exit == Exit::Plain && enters_exit_code() || is_back() {
            return false;
        }
        let key = |sp| Resumption::At(sp, Restorer::Load(from.shape.start.function));
        let is_call = from.shape.exit == Exit::Call;
        let resumed = lock(&self.shared.parked).remove(key(after));
        let resumed = resumed.or_else(|| {
            let sp = (!is_call).then(|| to.sp())??;
            lock(&self.shared.parked).remove_near(sp, to.place)
        });
        // A trap's entry code moves to a stack for handlers, and so does a call on another stack.
        if resumed.is_none() && (is_call || self.is_in_entry_code(to)) {
            return false;
        }
        self.stack.frames.pop();
        let key = match self.stack.top() {
            // Code that has left the interrupted stack has stored all that the task needs there.
            Some((_, Frame::Trap(trap))) => {
                match trap.sp.filter(|sp| sp.0.wrapping_sub(before.0) > LARGEST_TRAP_FRAME) {
                    Some(sp) if trap.position.place.mode != Mode::User => {
                        Some(Resumption::At(sp, Restorer::TrapReturn))
                    }
                    _ => Some(key(before)),
                }
            }
            Some(_) => Some(key(before)),
            None => None,
        };
        let is_new = resumed.is_none();
        let next = resumed.unwrap_or_else(|| self.stack.clone());
        self.replace(next, key, !is_new);
        if is_new {
            self.walk_to(to);
            self.continue_if(key.is_none());
        }
        is_new
    }

    /// Whether the running code is a trap's entry code, or a function that now returns to that.
    fn is_in_entry_code(&self, to: &Target) -> bool {
        let mut callers = self.stack.callers().map(|(_, transfer)| transfer);
        let returns = to.place.is_some_and(|place| self.stack.returns_to(&place));
        callers.nth(returns.into()) == Some(Transfer::Trap)
    }

    fn replace(&mut self, next: ShadowStack, key: Option<Resumption>, has_resumed: bool) {
        self.left.push(Left { stack: mem::replace(self.stack, next), key, has_resumed });
        (self.has_switched, self.is_ordinary, self.counter) = (true, false, NO_COUNTER);
    }

    /// Gives a new stack the serial number of the stack that it replaced, if both are one task's.
    fn continue_if(&mut self, is_same_task: bool) {
        if let Some(left) = self.left.last().filter(|_| is_same_task) {
            self.stack.serial = left.stack.serial;
        }
    }

    pub(super) fn return_from_trap(&mut self, to: &Target) {
        self.is_ordinary = false;
        let (sp, function) = (to.sp(), to.place.map(|place| place.function));
        let own = self.stack.traps().find(|(index, trap)| match (trap.sp, sp) {
            // A new task may start on the stack of one that has just ended.
            _ if to.place.is_some_and(|place| trap.is_redirected_to(&place)) => false,
            // A walk does not tell an interrupted frame's address space.
            (Some(left), Some(now)) => left == now || left == (now.0, None),
            (None, Some(now)) if self.stack.load_above(*index).is_some() => {
                to.place.is_none_or(|place| trap.may_resume_at(&place))
                    && !lock(&self.shared.parked).has_nearer(
                        now,
                        to.place,
                        self.stack.load_above(*index),
                    )
            }
            _ => {
                trap.position.pending.is_some()
                    || function.is_none_or(|it| it == trap.position.place.function)
            }
        });
        let Some((index, trap)) = own.or_else(|| self.return_to_another_task(to, sp)) else {
            return;
        };
        self.stack.frames.truncate(index);
        (self.stack.position, self.counter) = (Some(trap.position), NO_COUNTER);
        if let Some((before, after)) = trap.sp_before_load.and_then(|it| Some((it, to.sp()?))) {
            self.load_sp(before, after);
        }
        self.reach(to, false);
        // Without the stack pointer, only a walk shows whether this is the task that was interrupted.
        // In the middle of a switch, the walk would show the next task too early.
        let is_switching = matches!(self.stack.frames.last(), Some(Frame::Load { .. }));
        if trap.sp.is_none()
            && !is_switching
            && to.place.is_some_and(|place| place.function.is_some())
        {
            self.confirm(to);
        }
    }

    /// Goes on with the stack that a trap's return resumes. Gives the trap that this stack returns
    /// from, or `None` if the stack has been moved to the target in another way.
    fn return_to_another_task(
        &mut self,
        to: &Target,
        sp: Option<StackPointer>,
    ) -> Option<(usize, Trap)> {
        let mut parked = lock(&self.shared.parked);
        let resumed = parked.remove_for_trap_return(sp, to.place);
        // A kernel with a stack for each program changes only the user's stack to deliver a signal or
        // to start a new program, so that is no switch of tasks.
        let is_same_program =
            parked.has_kernel_stacks && to.place.is_some_and(|it| it.mode == Mode::User);
        drop(parked);
        let left_at = match self.stack.frames.last() {
            Some(&Frame::Load { before, .. }) => Some(before),
            _ => self.sp_before_return.filter(|_| to.place.is_some_and(|it| it.mode != Mode::User)),
        };
        let key = match self.stack.traps().next() {
            Some((_, Trap { sp: Some(sp), .. })) => Some(Resumption::At(sp, Restorer::TrapReturn)),
            Some((index, trap)) => Some(Resumption::Above(
                self.stack.load_above(index).map_or(0, |it| it.0),
                trap.position.place.function,
            )),
            // A function may switch by building a trap's frame for the next task.
            None => left_at
                .filter(|_| self.stack.top().is_some())
                .map(|sp| Resumption::At(sp, Restorer::TrapReturn)),
        };
        let has_resumed = resumed.is_some();
        self.replace(resumed.unwrap_or_default(), key, has_resumed);
        let call = to.place.filter(|it| it.function.is_some() && self.stack.returns_to(it));
        let awaited = (call.zip(self.stack.calls().next()), self.stack.traps().next());
        match awaited {
            (Some((place, (index, call))), _) => self.return_to(index, call.path, place),
            (None, Some(trap)) => return Some(trap),
            (None, None) => {
                self.walk_to(to);
                self.continue_if(!has_resumed && (key.is_none() || is_same_program));
            }
        }
        None
    }
}
