//! Reads the registers and memory of the running guest, from inside a vCPU's callback.

use std::cell::OnceCell;

use qperf_format::arch::Arch;

use super::context::Guest;
use super::machine::Machine;
use super::paging::{Regime, walk};
use super::vcpus::RegisterSet;
use crate::qemu::{Block, HostPage, Vcpu};

pub struct LiveMachine<'a> {
    guest: &'a Guest,
    vcpu: &'a Vcpu,
    registers: &'a RegisterSet,
    /// The page of the code that is being translated. An old QEMU lets a plugin read no other memory.
    host_page: Option<HostPage>,
    /// The translation regime of each part of the address space, found at first use.
    regimes: [OnceCell<Option<Regime>>; 2],
    /// Whether the architecture's other bank of registers is in use, found at first use.
    is_banked: OnceCell<bool>,
}

impl Guest {
    /// The registers and memory of this vCPU, for the length of one callback.
    pub fn machine<'a>(
        &'a self,
        vcpu: &'a Vcpu,
        registers: &'a RegisterSet,
        host_page: Option<HostPage>,
    ) -> LiveMachine<'a> {
        LiveMachine {
            guest: self,
            vcpu,
            registers,
            host_page,
            regimes: Default::default(),
            is_banked: OnceCell::new(),
        }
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

impl LiveMachine<'_> {
    /// The physical address of a virtual one, if that is mapped and QEMU or the page tables tell.
    pub fn physical(&self, address: u64) -> Option<u64> {
        self.vcpu.translate(address).or_else(|| self.translate(address))?
    }

    /// Translates by the guest's own registers and page tables, with the result of [`Vcpu::translate`].
    fn translate(&self, address: u64) -> Option<Option<u64>> {
        let Guest { arch, memory, .. } = self.guest;
        let part = Regime::part(arch, address);
        match (*self.regimes[part].get_or_init(|| Regime::of(arch, self, part)))? {
            Regime::Identity => Some(Some(arch.wrap(address))),
            Regime::Window => Some(Some(address & ((1 << 48) - 1))),
            Regime::Paged(tables, entry_bytes) => walk(arch, tables, entry_bytes, address, memory),
        }
    }
}

impl Machine for LiveMachine<'_> {
    fn register(&self, name: &str) -> Option<u64> {
        let read = |name: &str| self.vcpu.register(*self.registers.get(name)?);
        let Some(bank) = &self.guest.arch.bank else { return read(name) };
        let other = bank.names.iter().find(|(usual, _)| *usual == name).map(|it| it.1);
        let is_status = bank.statuses.contains(&name);
        if other.is_none() && !is_status || !self.is_banked.get_or_init(|| (bank.is_active)(&read))
        {
            return read(name);
        }
        let value = read(other.unwrap_or(name))?;
        Some(if is_status { (bank.usual_status)(value) } else { value })
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        if let Some(page) = self.host_page {
            return page.read(address, buffer);
        }
        let translate = || self.vcpu.translate(address).or_else(|| self.translate(address));
        let guard = self.guest.devices.as_ref();
        self.vcpu.can_read()
            && guard.is_none_or(|guard| guard.allows(self, address, buffer.len(), translate))
            && self.vcpu.read(address, buffer)
    }
}
