//! A [`Point`] is an instruction at which a callback may walk the stack. It stores what the
//! callback needs from the block, which can be inspected only during translation.
//!
//! QEMU shares a translated block between all virtual mappings (aliases) of its code, so a block
//! may run at another address than the one that it was translated for.

use std::sync::OnceLock;

use qperf_format::address::{Location, RunningAddress};
use qperf_format::arch::{Arch, Mode};

use super::context::Guest;
use super::machine::Machine;
use super::unwind::WalkStart;
use crate::qemu::{Block, HostPage};

/// Two aliases of an instruction have the same address modulo this number.
pub const ALIAS_ALIGNMENT: u64 = 4096;

pub struct Point {
    block_address: u64,
    address: u64,
    pub host_page: Option<HostPage>,
    /// The instruction's file and linked address, cached at first use. The cache cannot go stale,
    /// because QEMU drops the block and its callbacks when the code changes.
    location: OnceLock<Location>,
}

impl Point {
    pub fn new(block: &Block, index: usize) -> Self {
        Self {
            block_address: block.address(),
            address: block.instruction(index).address(),
            host_page: block.host_page(),
            location: OnceLock::new(),
        }
    }

    /// Whether this point, which must start its block, is running at `address`.
    pub fn runs_at(&self, address: u64, arch: &Arch, machine: &impl Machine) -> bool {
        let is_alias = || arch.pc.is_none_or(|name| machine.register(name) == Some(address));
        self.address == address
            || self.address % ALIAS_ALIGNMENT == address % ALIAS_ALIGNMENT && is_alias()
    }

    /// Finds the address at which the instruction is running, its mode, and whose code it is.
    pub fn locate<'a, M: Machine>(&self, guest: &'a Guest, machine: &'a M) -> WalkStart<'a, M> {
        let (Guest { locator, traps, memory, .. }, mode) = (guest, machine.mode(guest.arch));
        // Only the pc register tells which alias is running. In a legacy x86 mode it may be relative
        // to a segment, and a plugin that has only the `host_page` can read no other alias.
        let can_read_aliases = self.host_page.is_none() || guest.hidden_memory.is_some();
        let is_pc_usable = mode != Mode::Legacy && can_read_aliases;
        let register = if is_pc_usable { guest.arch.pc } else { None };
        let running = register.and_then(|name| machine.register(name));
        let page = |address: u64| address & !(ALIAS_ALIGNMENT - 1);
        // The register may lag within the block, so only its page is used.
        let shift = running.map_or(0, |pc| page(pc).wrapping_sub(page(self.block_address)));
        let pc = RunningAddress(self.address.wrapping_add(shift));
        let location = match *self.location.get_or_init(|| locator.location(pc, machine)) {
            Location::Unknown(_) => Location::Unknown(pc),
            known => known,
        };
        WalkStart { pc, location, mode, machine, locator, traps, memory }
    }
}
