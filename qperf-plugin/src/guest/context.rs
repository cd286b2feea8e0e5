//! What is known of the guest throughout a run, and what that tells about a block being translated.

use qperf_format::address::{Code, Location, RunningAddress};
use qperf_format::arch::Arch;

use super::locate::Locator;
use super::machine::LiveMachine;
use super::vcpus::Vcpus;
use crate::qemu::Block;

pub struct Guest {
    pub arch: &'static Arch,
    pub vcpus: Vcpus,
    pub locator: Locator,
}

impl Guest {
    /// Lets `read` see the guest as far as it can be read while a block is translated.
    pub fn at_translation<T>(&self, block: &Block, read: impl FnOnce(&LiveMachine) -> T) -> T {
        let (vcpu, registers) = (&block.vcpu(), &self.vcpus.common_registers());
        read(&LiveMachine { vcpu, registers, host_page: block.host_page() })
    }

    /// Finds the wanted instructions in a block. Gives each one's index in the block, and in `wanted`.
    pub fn find(
        &self,
        block: &Block,
        wanted: impl Iterator<Item = Code> + Clone,
    ) -> Vec<(usize, usize)> {
        let start = block.instruction(0).address();
        let distance = |index| block.instruction(index).address().wrapping_sub(start);
        // Code keeps its place within a page wherever it is mapped, which rules out most blocks.
        let may_hold_one = wanted.clone().any(|code| {
            self.locator.any_placement(code.module, |placement| {
                let from_start = placement.running(code.address).0.wrapping_sub(start);
                from_start % self.arch.page_size <= distance(block.len() - 1)
            })
        });
        if !may_hold_one {
            return Vec::new();
        }
        let first = self
            .at_translation(block, |machine| self.locator.location(RunningAddress(start), machine));
        let mut found = Vec::new();
        for index in 0..block.len() {
            let here = first.plus(distance(index));
            let hits =
                wanted.clone().enumerate().filter(|&(_, code)| Location::Known(code) == here);
            found.extend(hits.map(|(which, _)| (index, which)));
        }
        found
    }
}
