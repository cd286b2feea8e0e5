//! A Cortex-M saves registers itself when it takes an exception.

use qperf_format::recording::WalkEnd;

use super::frame::Frame;
use super::stack::{Reach, StackReader};
use crate::guest::machine::Machine;

/// A handler's return address is at or above this, and says where they are.
pub const EXCEPTION_RETURNS: u64 = 0xffff_ff00;

/// The frame that a Cortex-M saved on taking the exception that `handler` returns from.
pub fn stacked_by_processor(
    handler: &Frame,
    stack: &mut StackReader,
    machine: &impl Machine,
) -> Result<Frame, WalkEnd> {
    const AFTER_RESET: u64 = 0xffff_fffe;
    const ON_PROCESS_STACK: u64 = 1 << 2;
    const WITHOUT_FLOATS: u64 = 1 << 4;
    const WAS_PADDED: u64 = 1 << 9;
    if handler.at.pc() >= AFTER_RESET {
        return Err(WalkEnd::Root);
    }
    let base = match handler.at.pc() & ON_PROCESS_STACK {
        0 => handler.sp_is_exact.then_some(handler.sp),
        _ => machine.register("psp"),
    };
    let base = base.ok_or(WalkEnd::TrapStateLost)?;
    let mut word = |index: u64| {
        let word = stack.word(base + 4 * index, Reach::Above(base), machine);
        word.map_err(|_| WalkEnd::TrapStateLost)
    };
    let (link, pc, status) = (word(5)?, word(6)?, word(7)?);
    let words = if handler.at.pc() & WITHOUT_FLOATS == 0 { 26 } else { 8 };
    let sp = base + 4 * (words + u64::from(status & WAS_PADDED != 0));
    Ok(Frame::interrupted(pc, sp, handler.fp, Some(link)))
}
