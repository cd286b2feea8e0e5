//! Follows one host thread from block to block, and says whether it runs beneath an ignored call.
//!
//! Along ordinary flow the answer changes only at that call and at its return. Wherever flow may have
//! gone to another stack, or into or out of a trap, a walk of the stack finds the answer afresh. That
//! shows in the stack pointer, which is slow to read, and so is read only where it can matter.

use std::cmp::Ordering::{Equal, Greater};

use qperf_format::address::Location;

use crate::guest::Call;

/// A stack pointer further than this from where it was expected may be on another stack. A larger
/// frame than this costs only a needless walk.
const SMALL_FRAME: u64 = 128;

/// What is known of a block when it is translated.
#[derive(Clone, Copy)]
pub struct Step {
    pub start: Location,
    /// The start of its function.
    pub function: u64,
    /// Whether all its instructions are ignored by their addresses, whatever they are beneath.
    pub is_ignored: bool,
    /// How far it moves the stack pointer, as far as the unwind rules tell.
    pub sp_change: i64,
}

/// The registers at the start of a block.
#[derive(Clone, Copy)]
pub struct Position {
    pub sp: u64,
    /// The active exception, where the processor itself calls handlers as if they were functions.
    pub exception: u64,
}

#[derive(Clone, Copy)]
pub struct Trail {
    /// The outermost ignored call that the running code is beneath.
    call: Option<Call>,
    /// Where the next block starts if flow is ordinary.
    expected: Option<Position>,
    /// The function in which flow last arrived from elsewhere. It may have been halfway through a
    /// switch of stacks, where a walk goes astray, so the walk is repeated once it is left.
    arrived_in: Option<u64>,
    /// The function of the last block.
    function: Option<u64>,
}

impl Trail {
    pub const UNKNOWN: Self = Self { call: None, expected: None, arrived_in: None, function: None };

    pub fn is_beneath(&self) -> bool {
        self.call.is_some()
    }

    /// Ignored code is about to make a call.
    pub fn call(&mut self, now: Position, returns_to: Location) {
        self.call.get_or_insert(Call { sp: now.sp, returns_to });
        self.expected = self.is_near(now).then_some(now);
    }

    /// Takes a block without a look at the registers, and returns true, if that is safe. Another
    /// vCPU may have taken over in the same function, which shows once the function is left. Until
    /// then that changes nothing in ignored code, or in a function that no stack can have beneath an
    /// ignored call because it has never run there.
    #[inline]
    pub fn pass(&mut self, step: &Step, has_run_beneath: bool) -> bool {
        let is_entry = step.start.bits() == step.function;
        let is_safe = self.function == Some(step.function)
            && match self.call {
                Some(call) => step.is_ignored && step.start != call.returns_to,
                None => step.is_ignored || !(has_run_beneath || is_entry),
            };
        if is_safe && let Some(expected) = &mut self.expected {
            expected.sp = expected.sp.wrapping_add_signed(step.sp_change);
        }
        is_safe
    }

    /// A block is about to run. `walk` finds the outermost ignored call on its stack.
    #[inline]
    pub fn step(&mut self, step: &Step, now: Position, walk: impl FnOnce() -> Option<Call>) {
        let is_ordinary = self.is_near(now);
        self.function = Some(step.function);
        self.expected = Some(Position { sp: now.sp.wrapping_add_signed(step.sp_change), ..now });
        if !is_ordinary {
            (self.call, self.arrived_in) = (walk(), Some(step.function));
        } else if self.arrived_in.is_some_and(|function| function != step.function) {
            (self.call, self.arrived_in) = (walk(), None);
        } else if let Some(call) = self.call {
            match (step.start == call.returns_to, now.sp.cmp(&call.sp)) {
                (true, Equal) => self.call = None,
                // An inner call of a recursion has returned, or a jump has cut the stack back.
                (true, _) | (false, Greater) => self.call = walk(),
                (false, _) => {}
            }
        }
    }

    fn is_near(&self, now: Position) -> bool {
        self.expected.is_some_and(|expected| {
            expected.sp.abs_diff(now.sp) <= SMALL_FRAME && expected.exception == now.exception
        })
    }
}

#[cfg(test)]
mod tests {
    use qperf_format::address::RunningAddress;

    use super::*;

    const CALL: Call = Call { sp: 0x8000, returns_to: Location::Unknown(RunningAddress(0x104)) };

    fn block(start: u64) -> Step {
        let function = start & !0xff;
        Step { start: Location::new(None, start), function, is_ignored: false, sp_change: 0 }
    }

    /// Runs a block. Gives whether that took a walk, and whether the block is beneath the call.
    fn run(trail: &mut Trail, start: u64, sp: u64, on_stack: Option<Call>) -> (bool, bool) {
        let mut has_walked = false;
        trail.step(&block(start), Position { sp, exception: 0 }, || {
            has_walked = true;
            on_stack
        });
        (has_walked, trail.is_beneath())
    }

    fn beneath_the_call() -> Trail {
        let mut trail = Trail::UNKNOWN;
        run(&mut trail, 0x000, 0x8010, None);
        run(&mut trail, 0x100, 0x8000, None);
        trail.call(Position { sp: CALL.sp, exception: 0 }, CALL.returns_to);
        trail
    }

    #[test]
    fn a_call_and_its_return_need_no_walk() {
        let trail = &mut beneath_the_call();
        assert_eq!(run(trail, 0x200, 0x8000, None), (false, true));
        assert_eq!(run(trail, 0x300, 0x7fc0, None), (false, true));
        assert_eq!(run(trail, 0x104, 0x8000, None), (false, false));
    }

    #[test]
    fn registers_are_read_wherever_another_vcpu_could_be_beneath_a_call() {
        let trail = &mut { Trail::UNKNOWN };
        run(trail, 0x200, 0x9000, None);
        assert!(trail.pass(&block(0x210), false));
        assert!(!trail.pass(&block(0x210), true));
        assert!(!trail.pass(&block(0x200), false));
        assert!(!trail.pass(&block(0x310), false));

        // This call is made on another stack, of which nothing is known yet.
        assert!(trail.pass(&Step { is_ignored: true, ..block(0x220) }, true));
        trail.call(Position { sp: 0x7f00, exception: 0 }, CALL.returns_to);
        assert_eq!(run(trail, 0x300, 0x7f00, Some(CALL)), (true, true));
    }

    #[test]
    fn an_inner_return_of_a_recursion_stays_beneath_and_a_long_jump_does_not() {
        let trail = &mut beneath_the_call();
        assert_eq!(run(trail, 0x104, 0x7fe0, Some(CALL)), (true, true));
        assert_eq!(run(trail, 0x020, 0x8010, None), (true, false));
    }

    #[test]
    fn a_walk_from_halfway_through_a_switch_is_corrected_in_the_next_function() {
        let trail = &mut beneath_the_call();
        assert_eq!(run(trail, 0x410, 0x7000, Some(CALL)), (true, true));
        assert_eq!(run(trail, 0x420, 0x7000, None), (false, true));
        assert_eq!(run(trail, 0x510, 0x7000, None), (true, false));
        assert_eq!(run(trail, 0x600, 0x7000, None), (false, false));
    }
}
