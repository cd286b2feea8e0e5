//! Remembers the last jump to a helper: code that a compiler shares between functions, such as
//! `__riscv_restore_0`. The function that jumped has left the stack, but a sample in the helper is
//! still to be charged to that function.

use qperf_format::address::Location;

use super::probe::{Probe, Translation};
use crate::sampling::Samplers;

pub struct HelperJumps(pub &'static Samplers);

impl Probe for HelperJumps {
    fn attach(&'static self, Translation { block, origin, .. }: &Translation) {
        let Location::Known(start) = origin.start() else { return };
        let jumps = &self.0.guest.locator.map(start.module).helper_jumps;
        // A jump ends its block, and a far one on RISC-V has two instructions.
        for index in block.len().saturating_sub(2)..block.len() {
            let linked = start.address.0.wrapping_add(block.offset(index));
            if jumps.binary_search(&linked).is_ok() {
                self.0.clock.countdowns.attach_to_jump(&block.instruction(index), linked);
            }
        }
    }
}
