//! Reads the registers and memory of the running guest, from inside a vCPU's callback.

use std::cell::OnceCell;

use qperf_format::arch::Arch;

use super::context::Guest;
use super::machine::Machine;
use super::old_qemu::Listing;
use super::paging::{Regime, walk};
use super::vcpus::RegisterSet;
use crate::qemu::{Block, HostPage, Vcpu};

pub struct LiveMachine<'a> {
    guest: &'a Guest,
    vcpu: &'a Vcpu,
    registers: &'a RegisterSet,
    /// The page of the block's own code, on a QEMU whose plugin API reads no memory.
    host_page: Option<HostPage>,
    /// The registers as QEMU's monitor shows them, where there is no other way to read them.
    listing: OnceCell<Option<Listing>>,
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
            // The block may be running at another address, so its page is a last resort.
            host_page: host_page.filter(|_| self.hidden_memory.is_none()),
            listing: OnceCell::new(),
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
        // The monitor cannot tell which vCPU is translating.
        let (host_page, listing) = (block.host_page(), OnceCell::from(None));
        read(&LiveMachine { host_page, listing, ..self.machine(vcpu, registers, None) })
    }
}

impl LiveMachine<'_> {
    /// The physical address of a virtual one, if that is mapped and QEMU or the page tables tell.
    pub fn physical(&self, address: u64) -> Option<u64> {
        self.translate(address)?
    }

    /// Translates in the first way that is at hand, with the result of [`Vcpu::translate`].
    fn translate(&self, address: u64) -> Option<Option<u64>> {
        let Guest { memory, hidden_memory, .. } = self.guest;
        (self.vcpu.translate(address))
            .or_else(|| self.translate_by_regime(address))
            .or_else(|| hidden_memory.as_ref()?.translate(self, memory, address))
    }

    /// Reads a register by QEMU's own name for it, whichever bank is in use.
    #[inline]
    fn unbanked(&self, name: &str) -> Option<u64> {
        match &self.guest.hidden_registers {
            None => self.vcpu.register(*self.registers.get(name)?),
            Some(hidden) if hidden.are_at_hand() => hidden.read(self.vcpu, name),
            Some(hidden) => {
                let listing = self.listing.get_or_init(|| hidden.ask(self.vcpu));
                listing.as_ref()?.register(self.guest.arch, name)
            }
        }
    }

    fn translate_by_regime(&self, address: u64) -> Option<Option<u64>> {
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
        let read = |name: &str| self.unbanked(name);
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
        let Guest { memory, devices, hidden_memory, .. } = self.guest;
        if self.host_page.is_some_and(|page| page.read(address, buffer)) {
            return true;
        }
        if let Some((hidden, guard)) = hidden_memory.as_ref().zip(devices.as_ref()) {
            return hidden.read(self, (memory, guard), (address, self.translate(address)), buffer);
        }
        let (length, translate) = (buffer.len(), || self.translate(address));
        Vcpu::can_read()
            && devices.as_ref().is_none_or(|guard| guard.allows(self, address, length, translate))
            && self.vcpu.read(address, buffer)
    }
}
