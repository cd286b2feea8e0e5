//! A point is an instruction in translated code at which a stack can be walked.

use std::sync::OnceLock;

use qperf_format::address::{Location, RunningAddress};
use qperf_format::arch::{Arch, Mode};

use super::context::Guest;
use super::live::LiveMachine;
use super::machine::Machine;
use crate::qemu::{Block, HostPage};

/// Two mappings of the same code give it addresses that agree in the bits below this.
pub const ALIAS_ALIGNMENT: u64 = 4096;

pub struct Point {
    block_address: u64,
    address: u64,
    pub host_page: Option<HostPage>,
    /// QEMU drops a block when its code changes, so this is found out once.
    location: OnceLock<Location>,
}

impl Point {
    pub fn new(block: &Block, index: usize) -> Self {
        Self {
            block_address: block.instruction(0).address(),
            address: block.instruction(index).address(),
            host_page: block.host_page(),
            location: OnceLock::new(),
        }
    }

    /// Whether a block's first instruction is running at this address.
    pub fn runs_at(&self, address: u64, arch: &Arch, machine: &impl Machine) -> bool {
        let is_alias = || arch.pc.is_none_or(|name| machine.register(name) == Some(address));
        self.address == address
            || self.address % ALIAS_ALIGNMENT == address % ALIAS_ALIGNMENT && is_alias()
    }

    /// The address at which the instruction is running, and whose code it is.
    pub fn locate(
        &self,
        guest: &Guest,
        machine: &LiveMachine,
        mode: Mode,
    ) -> (RunningAddress, Location) {
        // Blocks are shared between mappings of the same code, so only the register tells which runs.
        let is_usable = mode != Mode::Legacy && self.host_page.is_none();
        let register = guest.arch.pc.filter(|_| is_usable).and_then(|name| machine.register(name));
        let page = |address: u64| address & !(ALIAS_ALIGNMENT - 1);
        let shift = register.map_or(0, |pc| page(pc).wrapping_sub(page(self.block_address)));
        let pc = RunningAddress(self.address.wrapping_add(shift));
        match *self.location.get_or_init(|| guest.locator.location(pc, machine)) {
            Location::Unknown(_) => (pc, Location::Unknown(pc)),
            known => (pc, known),
        }
    }
}
