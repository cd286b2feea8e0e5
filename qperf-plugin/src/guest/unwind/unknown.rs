//! The step of a stack walk that passes a kernel's code which no module holds, such as a driver that
//! was not given. Only frame pointers lead through it, and it counts as one frame.

use qperf_format::address::ReturnAddress;

use super::frame::Frame;
use super::walk::Walk;
use crate::guest::machine::Machine;

/// How many frames of such code are passed in a row.
const MOST_FRAMES: usize = 64;

impl<M: Machine> Walk<'_, M> {
    /// The first caller beneath `unknown` that a module holds. That caller becomes the current frame.
    pub(super) fn beneath_unknown_code(&mut self, unknown: &Frame) -> Option<Frame> {
        // Arm and Thumb code have different frame pointers, and only a rule tells which is in use.
        if self.arch.instruction_set_bits != 0
            || unknown.is_calling && !self.runs_a_call_before(unknown.pc)
        {
            return None;
        }
        let mut caller = self.by_frame_pointer(unknown, None).ok();
        // Until a function has made its frame, its caller is in the link register.
        if let Some(link) = unknown.link.map(|link| self.code_address(link))
            && caller.is_none_or(|it| self.code_address(it.pc) != link)
            && self.locator.kernel_call(ReturnAddress(link)).is_some()
        {
            caller = Some(Frame::calling(link, unknown.sp, false, unknown.fp));
        }
        for _ in 0..MOST_FRAMES {
            let frame = caller?;
            let pc = self.code_address(frame.pc);
            if let Some((placement, before)) = self.locator.kernel_call(ReturnAddress(pc)) {
                // Known code reaches unknown code only by an indirect call. After a direct call, the
                // walk has skipped a frame that has no frame pointer.
                self.placement = placement;
                return self.arch.ends_in_indirect_call(before).then_some(Frame { pc, ..frame });
            }
            caller =
                self.runs_a_call_before(pc).then(|| self.by_frame_pointer(&frame, None).ok())?;
        }
        None
    }

    /// Whether the guest's memory has a call just before this return address.
    fn runs_a_call_before(&self, return_address: u64) -> bool {
        let (address, mut code) = (self.code_address(return_address), [0; 8]);
        [8, 1].iter().all(|&back| self.locator.has_run_near(address.wrapping_sub(back)))
            && self.machine.read_across_pages(self.arch, address.wrapping_sub(8), &mut code)
            && self.arch.ends_in_call(&code)
    }
}
