//! The steps of a stack walk that a Cortex-M's special return addresses call for: to the code that an
//! exception interrupted, and to a Non-secure caller. No walk goes the other way, as QEMU does not
//! show Secure memory while Non-secure code runs.

use qperf_format::recording::WalkEnd;

use super::frame::Frame;
use super::stack::Reach;
use super::walk::Walk;
use crate::guest::cortex_m::{ExceptionReturn, active_exception, non_secure_stack};
use crate::guest::machine::Machine;

/// The link register after a reset.
const AFTER_RESET: u64 = 0xffff_fffe;

impl<M: Machine> Walk<'_, M> {
    /// The frame that `caller` stands for, which is `caller` itself unless its address is special.
    pub(super) fn cortex_m_caller(&mut self, caller: Frame) -> Result<Frame, WalkEnd> {
        match ExceptionReturn::new(caller.pc) {
            Some(_) if caller.pc >= AFTER_RESET => Err(WalkEnd::Root),
            Some(returning) => {
                self.interrupted_frame(returning, &caller).ok_or(WalkEnd::TrapStateLost)
            }
            // A gateway clears the Thumb bit of a Non-secure caller's return address.
            None if caller.is_calling && caller.pc & 1 == 0 => {
                let is_thread =
                    self.has_reached_thread || active_exception(self.machine) == Some(0);
                let sp = non_secure_stack(is_thread, self.machine)
                    .and_then(|it| self.machine.register(it));
                Ok(Frame { sp: sp.unwrap_or(caller.sp), ..caller })
            }
            None => Ok(caller),
        }
    }

    /// Reads the registers that the processor pushed as it took an exception.
    fn interrupted_frame(&mut self, returning: ExceptionReturn, handler: &Frame) -> Option<Frame> {
        let sp = match returning.stack(self.machine)? {
            "sp" => handler.sp_is_exact.then_some(handler.sp)?,
            other => self.machine.register(other)?,
        };
        self.has_reached_thread = returning.is_to_thread();
        let base = sp + returning.bytes_before_frame();
        let mut word =
            |index: u64| self.stack.word(base + 4 * index, Reach::Above(base), self.machine).ok();
        let (link, pc, status) = (word(5)?, word(6)?, word(7)?);
        Some(Frame::interrupted(pc, base + returning.frame_bytes(status), handler.fp, Some(link)))
    }
}
