//! Everything that the plugin knows of the guest throughout a run. All threads share one [`Guest`].

use std::sync::LazyLock;

use qperf_format::arch::Arch;

use super::devices::{DeviceGuard, Mapping};
use super::live::LiveMachine;
use super::locate::Locator;
use super::machine::Machine;
use super::paging::PhysicalMemory;
use super::tasks::TaskReader;
use super::traps::TrapFrames;
use super::vcpus::{RegisterSet, Vcpus};
use super::vectors::Entrances;
use crate::qemu::{Block, HostPage, Ram, Vcpu};

/// The guest's RAM. The harness is asked where that is only when it is first needed.
pub type LazyRam = LazyLock<Option<Ram>, Box<dyn FnOnce() -> Option<Ram> + Send>>;

pub struct Guest {
    pub arch: &'static Arch,
    pub vcpus: Vcpus,
    pub locator: Locator,
    pub tasks: Option<TaskReader>,
    pub entrances: Entrances,
    pub traps: TrapFrames,
    pub memory: PhysicalMemory,
    pub ram: &'static LazyRam,
    pub devices: DeviceGuard,
}

impl Guest {
    /// The registers and memory of this vCPU, for the length of one callback.
    pub fn machine<'a>(
        &'a self,
        vcpu: &'a Vcpu,
        registers: &'a RegisterSet,
        host_page: Option<HostPage>,
    ) -> LiveMachine<'a> {
        let mapping =
            Mapping { vcpu, arch: self.arch, memory: &self.memory, regimes: Default::default() };
        LiveMachine { vcpu, registers, host_page, devices: &self.devices, mapping }
    }

    /// The architecture by which to decode the block: on 32-bit Arm, either Arm or Thumb.
    pub fn instruction_set(&self, block: &Block) -> &'static Arch {
        const THUMB_STATE: u64 = 1 << 5;
        let Some(thumb) = self.arch.thumb else { return self.arch };
        let is_thumb = match self.at_translation(block, |machine| machine.register("cpsr")) {
            Some(status) => status & THUMB_STATE != 0,
            None => (0..block.len()).any(|index| block.instruction(index).size() == 2),
        };
        if is_thumb { thumb } else { self.arch }
    }

    /// Runs `read` on the registers and memory of the vCPU that is translating the block.
    pub fn at_translation<T>(&self, block: &Block, read: impl FnOnce(&LiveMachine) -> T) -> T {
        let (vcpu, registers) = (&block.vcpu(), &self.vcpus.common_registers());
        read(&self.machine(vcpu, registers, block.host_page()))
    }
}
