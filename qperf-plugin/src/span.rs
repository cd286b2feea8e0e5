//! A place in translated code at which a stack can be walked.

use std::sync::OnceLock;

use qperf_format::arch::Mode;
use qperf_format::recording::Location;

use crate::machine::{LiveMachine, Machine};
use crate::profiler::Profiler;
use crate::qemu::{Block, HostPage, Vcpu};
use crate::sampler::Sampler;

/// Aliases of the same code agree in the bits below this.
pub const ALIAS_ALIGNMENT: u64 = 4096;

/// Straight-line code, from one of a block's instructions on.
pub struct Span {
    pub profiler: &'static Profiler,
    block_address: u64,
    address: u64,
    pub host_page: Option<HostPage>,
    /// QEMU drops a block when its code changes, so this is found out once.
    location: OnceLock<Location>,
}

impl Span {
    pub fn new(profiler: &'static Profiler, block: &Block, index: usize) -> Self {
        Self {
            profiler,
            block_address: block.instruction(0).address(),
            address: block.instruction(index).address(),
            host_page: block.host_page(),
            location: OnceLock::new(),
        }
    }

    pub fn with_sampler<T>(&self, vcpu: &Vcpu, action: impl FnOnce(&mut Sampler) -> T) -> T {
        self.profiler.with_sampler(self.profiler.vcpus.lane(vcpu), action)
    }

    /// The address at which it is running, and whose code it is.
    pub fn locate(&self, machine: &LiveMachine, mode: Mode) -> (u64, Location) {
        // Blocks are shared between mappings of the same code, so only the register tells which runs.
        let is_usable = mode != Mode::Legacy && self.host_page.is_none();
        let register = self
            .profiler
            .settings
            .arch
            .pc
            .filter(|_| is_usable)
            .and_then(|name| machine.register(name));
        let page = |address: u64| address & !(ALIAS_ALIGNMENT - 1);
        let shift = register.map_or(0, |pc| page(pc).wrapping_sub(page(self.block_address)));
        let pc = self.address.wrapping_add(shift);
        match *self.location.get_or_init(|| self.profiler.locator.location(pc, machine)) {
            Location { module: None, .. } => (pc, Location { module: None, address: pc }),
            known => (pc, known),
        }
    }
}
