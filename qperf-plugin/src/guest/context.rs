//! What is known of the guest throughout a run, and what that tells about a block being translated.

use std::cell::OnceCell;
use std::sync::LazyLock;

use qperf_format::address::{Code, Location, RunningAddress};
use qperf_format::arch::{Arch, Mode};

use super::devices::{DeviceGuard, Mapping};
use super::entrances::Entrances;
use super::live::LiveMachine;
use super::locate::Locator;
use super::machine::Machine;
use super::paging::PhysicalMemory;
use super::tasks::TaskReader;
use super::traps::TrapFrames;
use super::unwind::Sources;
use super::vcpus::{RegisterSet, Vcpus};
use crate::qemu::{Block, HostPage, Ram, Vcpu};

/// The host is asked where RAM is when that is first needed.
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
    pub fn sources(&self) -> Sources<'_> {
        Sources { locator: &self.locator, traps: &self.traps, memory: &self.memory }
    }

    /// The guest as this vCPU has it, for the length of one callback.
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

    /// The row by which to recognize the block's instructions.
    pub fn instruction_set(&self, block: &Block) -> &'static Arch {
        const THUMB_STATE: u64 = 1 << 5;
        let Some(thumb) = self.arch.thumb else { return self.arch };
        let is_thumb = match self.at_translation(block, |machine| machine.register("cpsr")) {
            Some(status) => status & THUMB_STATE != 0,
            None => (0..block.len()).any(|index| block.instruction(index).size() == 2),
        };
        if is_thumb { thumb } else { self.arch }
    }

    /// Lets `read` see the guest as far as it can be read while a block is translated.
    pub fn at_translation<T>(&self, block: &Block, read: impl FnOnce(&LiveMachine) -> T) -> T {
        let (vcpu, registers) = (&block.vcpu(), &self.vcpus.common_registers());
        read(&self.machine(vcpu, registers, block.host_page()))
    }
}

/// Whose code a block is. That is found out once, and only if it is asked.
pub struct Origin<'a> {
    guest: &'a Guest,
    block: &'a Block,
    start: OnceCell<Location>,
}

impl<'a> Origin<'a> {
    pub fn of(guest: &'a Guest, block: &'a Block) -> Self {
        let last = block.instruction(block.len() - 1);
        guest.locator.note_translation(block.instruction(0).address(), last.address());
        Self { guest, block, start: OnceCell::new() }
    }

    /// The location of the block's first instruction.
    pub fn start(&self) -> Location {
        let (guest, address) = (self.guest, RunningAddress(self.block.instruction(0).address()));
        let locate = |machine: &LiveMachine| guest.locator.location(address, machine);
        *self.start.get_or_init(|| guest.at_translation(self.block, locate))
    }

    /// The mode that an exact count has. Only code that no module holds is named by it.
    pub fn naming_mode(&self) -> Mode {
        match self.start() {
            Location::Known(_) => Mode::Unknown,
            Location::Unknown(_) => {
                self.guest.at_translation(self.block, |machine| machine.mode(self.guest.arch))
            }
        }
    }

    /// Whether this is a program's block, far from the kernel that has this code. That is much
    /// quicker to tell than whose block it is.
    pub fn is_program_beside(&self, code: Code) -> bool {
        let (guest, address) = (self.guest, RunningAddress(self.block.instruction(0).address()));
        guest.locator.is_kernel_elsewhere(code.module, address)
            && guest.at_translation(self.block, |machine| machine.mode(guest.arch)) == Mode::User
    }

    /// Finds the wanted instructions. Gives each one's index in the block, and in `wanted`.
    pub fn find(&self, wanted: impl Iterator<Item = Code> + Clone) -> Vec<(usize, usize)> {
        let (block, locator) = (self.block, &self.guest.locator);
        let start = block.instruction(0).address();
        let distance = |index| block.instruction(index).address().wrapping_sub(start);
        let (running, length) = (RunningAddress(start), distance(block.len() - 1));
        if wanted.clone().all(|code| locator.cannot_be_near(running, length, code)) {
            return Vec::new();
        }
        let mut found = Vec::new();
        for index in 0..block.len() {
            let here = self.start().plus(distance(index));
            let hits = wanted.clone().enumerate().filter(|&(_, code)| locator.is(here, code));
            found.extend(hits.map(|(which, _)| (index, which)));
        }
        found
    }
}
