//! Notes each jump to a compiler's helper. The function that makes one has left the stack, and the
//! helper's work is still to be charged to it.

use qperf_format::address::Location;

use super::probe::{Probe, Translation};
use crate::sampling::Samplers;

pub struct HelperJumps(pub &'static Samplers);

impl Probe for HelperJumps {
    fn attach(&'static self, Translation { block, origin, .. }: &Translation) {
        let Location::Known(start) = origin.start() else { return };
        let jumps = &self.0.guest.locator.map(start.module).helper_jumps;
        let offset = block.instruction(0).address().wrapping_sub(start.address.0);
        // A jump ends its block, and a far one on RISC-V has two instructions.
        for index in block.len().saturating_sub(2)..block.len() {
            let instruction = block.instruction(index);
            let linked = instruction.address().wrapping_sub(offset);
            if jumps.binary_search(&linked).is_ok() {
                self.0.clock.countdowns.attach_to_jump(&instruction, linked);
            }
        }
    }
}
