//! Follows one host thread from block to block, and knows whether the thread is *beneath* an
//! ignored call: in code that a function named by `--ignore` has called, directly or not.
//!
//! In ordinary control flow the answer changes only at that call and at its return. After a switch
//! of stacks, or a trap or its return, a stack walk finds the answer afresh. Such a break shows as
//! a jump in the stack pointer. That register is slow to read, so it is read only where it can
//! matter.

use std::cmp::Ordering::{Equal, Greater};

use qperf_format::address::Location;

use crate::guest::Call;

/// A stack pointer more than this many bytes from where it was expected may be on another stack. A
/// larger frame than this costs only a needless walk.
const SMALL_FRAME: u64 = 128;

/// What is known of a block when it is translated.
#[derive(Clone, Copy)]
pub struct BlockFacts {
    pub start: Location,
    /// The start of the block's function.
    pub function: u64,
    /// Whether all of the block's instructions are in ignored functions themselves.
    pub is_ignored: bool,
    /// How far the block moves the stack pointer, as far as the unwind rules tell.
    pub sp_change: i64,
}

/// The registers at the start of a block.
#[derive(Clone, Copy)]
pub struct Position {
    pub sp: u64,
    /// The active exception of a Cortex-M, whose handlers run close below the interrupted frame.
    pub exception: u64,
}

#[derive(Clone, Copy)]
pub struct Follower {
    /// The outermost ignored call that the running code is beneath.
    call: Option<Call>,
    /// The registers that the next block will start with if control flow is ordinary.
    expected: Option<Position>,
    /// The function in which control flow last broke. That function may have been halfway through a
    /// switch of stacks, where a walk is wrong, so the walk is repeated in the next function.
    arrived_in: Option<u64>,
    /// The function of the last block.
    function: Option<u64>,
}

impl Follower {
    pub const UNKNOWN: Self = Self { call: None, expected: None, arrived_in: None, function: None };

    pub fn is_beneath(&self) -> bool {
        self.call.is_some()
    }

    /// Called when ignored code is about to make a call.
    pub fn call(&mut self, now: Position, returns_to: Location) {
        self.call.get_or_insert(Call { sp: now.sp, returns_to });
        self.expected = self.is_near(now).then_some(now);
    }

    /// Follows a block without reading registers, if that is safe, and says whether it was.
    ///
    /// The risk is that another vCPU has taken over the thread in the same function, which then
    /// shows only in the next function. That is harmless in ignored code, which is left out either
    /// way, and in a function that has never run beneath an ignored call.
    #[inline]
    pub fn skip(&mut self, block: &BlockFacts, has_run_beneath: bool) -> bool {
        let is_entry = block.start.bits() == block.function;
        let is_safe = self.function == Some(block.function)
            && match self.call {
                Some(call) => block.is_ignored && block.start != call.returns_to,
                None => block.is_ignored || !(has_run_beneath || is_entry),
            };
        if is_safe && let Some(expected) = &mut self.expected {
            expected.sp = expected.sp.wrapping_add_signed(block.sp_change);
        }
        is_safe
    }

    /// Follows a block that is about to run. `walk` finds the outermost ignored call on its stack.
    #[inline]
    pub fn follow(
        &mut self,
        block: &BlockFacts,
        now: Position,
        walk: impl FnOnce() -> Option<Call>,
    ) {
        let is_ordinary = self.is_near(now);
        self.function = Some(block.function);
        self.expected = Some(Position { sp: now.sp.wrapping_add_signed(block.sp_change), ..now });
        if !is_ordinary {
            (self.call, self.arrived_in) = (walk(), Some(block.function));
        } else if self.arrived_in.is_some_and(|function| function != block.function) {
            (self.call, self.arrived_in) = (walk(), None);
        } else if let Some(call) = self.call {
            match (block.start == call.returns_to, now.sp.cmp(&call.sp)) {
                (true, Equal) => self.call = None,
                // An inner call of a recursion has returned, or a `longjmp` has unwound the stack.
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

    fn block(start: u64) -> BlockFacts {
        let function = start & !0xff;
        BlockFacts { start: Location::new(None, start), function, is_ignored: false, sp_change: 0 }
    }

    /// Runs a block. Returns whether that took a walk, and whether the block is beneath the call.
    fn run(follower: &mut Follower, start: u64, sp: u64, on_stack: Option<Call>) -> (bool, bool) {
        let mut has_walked = false;
        follower.follow(&block(start), Position { sp, exception: 0 }, || {
            has_walked = true;
            on_stack
        });
        (has_walked, follower.is_beneath())
    }

    fn beneath_the_call() -> Follower {
        let mut follower = Follower::UNKNOWN;
        run(&mut follower, 0x000, 0x8010, None);
        run(&mut follower, 0x100, 0x8000, None);
        follower.call(Position { sp: CALL.sp, exception: 0 }, CALL.returns_to);
        follower
    }

    #[test]
    fn a_call_and_its_return_need_no_walk() {
        let follower = &mut beneath_the_call();
        assert_eq!(run(follower, 0x200, 0x8000, None), (false, true));
        assert_eq!(run(follower, 0x300, 0x7fc0, None), (false, true));
        assert_eq!(run(follower, 0x104, 0x8000, None), (false, false));
    }

    #[test]
    fn registers_are_read_wherever_another_vcpu_could_be_beneath_a_call() {
        let follower = &mut { Follower::UNKNOWN };
        run(follower, 0x200, 0x9000, None);
        assert!(follower.skip(&block(0x210), false));
        assert!(!follower.skip(&block(0x210), true));
        assert!(!follower.skip(&block(0x200), false));
        assert!(!follower.skip(&block(0x310), false));

        // This call is made on another stack, of which nothing is known yet.
        assert!(follower.skip(&BlockFacts { is_ignored: true, ..block(0x220) }, true));
        follower.call(Position { sp: 0x7f00, exception: 0 }, CALL.returns_to);
        assert_eq!(run(follower, 0x300, 0x7f00, Some(CALL)), (true, true));
    }

    #[test]
    fn an_inner_return_of_a_recursion_stays_beneath_and_a_long_jump_does_not() {
        let follower = &mut beneath_the_call();
        assert_eq!(run(follower, 0x104, 0x7fe0, Some(CALL)), (true, true));
        assert_eq!(run(follower, 0x020, 0x8010, None), (true, false));
    }

    #[test]
    fn a_walk_from_halfway_through_a_switch_is_corrected_in_the_next_function() {
        let follower = &mut beneath_the_call();
        assert_eq!(run(follower, 0x410, 0x7000, Some(CALL)), (true, true));
        assert_eq!(run(follower, 0x420, 0x7000, None), (false, true));
        assert_eq!(run(follower, 0x510, 0x7000, None), (true, false));
        assert_eq!(run(follower, 0x600, 0x7000, None), (false, false));
    }
}
