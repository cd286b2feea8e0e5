//! Reads the guest's memory on a QEMU whose plugin API cannot. The plugin translates the address and
//! reads QEMU's own copy of the bytes. Where it cannot do either, it asks QEMU's monitor.

use std::collections::HashMap;
use std::sync::Mutex;

use qperf_format::arch::{Arch, ArchId};
use qperf_format::link::{Answer, Question};

use super::arm_paging;
use crate::guest::cortex_m::VTOR;
use crate::guest::devices::DeviceGuard;
use crate::guest::eviction::evict_if_full;
use crate::guest::machine::Machine;
use crate::guest::paging::PhysicalMemory;
use crate::link::Questions;
use crate::qemu::ProcessMemory;
use crate::sync::lock;

pub struct HiddenMemory {
    arch: &'static Arch,
    harness: &'static Questions,
    process: Option<ProcessMemory>,
    /// Where QEMU's process has each physical page outside main memory, such as a page of flash.
    other_pages: Mutex<HashMap<u64, Option<u64>>>,
}

impl HiddenMemory {
    pub fn new(arch: &'static Arch, harness: &'static Questions) -> Self {
        Self { arch, harness, process: ProcessMemory::open(), other_pages: Mutex::default() }
    }

    /// Translates by registers that only the CPU object shows, with the result of `Vcpu::translate`.
    pub fn translate(
        &self,
        machine: &impl Machine,
        main: &PhysicalMemory,
        address: u64,
    ) -> Option<Option<u64>> {
        const PAGING: u64 = 1 << 4;
        match self.arch.id {
            ArchId::Arm => arm_paging::translate(machine, main, self.arch.wrap(address)),
            ArchId::Loongarch64 => {
                (machine.register("crmd")? & PAGING == 0).then_some(Some(address))
            }
            _ => None,
        }
    }

    /// Reads within one page at a virtual address, whose translation is `physical`.
    pub fn read(
        &self,
        machine: &impl Machine,
        (main, guard): (&PhysicalMemory, &DeviceGuard),
        (address, physical): (u64, Option<Option<u64>>),
        buffer: &mut [u8],
    ) -> bool {
        if address == VTOR
            && buffer.len() == 4
            && let Some(table) = machine.register("vtor")
        {
            buffer.copy_from_slice(&table.to_le_bytes()[..4]);
            return true;
        }
        physical.flatten().is_some_and(|it| main(it, buffer))
            || guard.allows(machine, address, buffer.len(), || physical)
                && (physical.flatten().is_some_and(|it| self.read_other(it, buffer))
                    || self.ask(machine, address, buffer))
    }

    /// A device's memory may be unmapped later, so these pages are read in a way that cannot crash.
    fn read_other(&self, physical: u64, buffer: &mut [u8]) -> bool {
        let page = physical - physical % self.arch.page_size;
        let ask = || match self.harness.ask(&Question::HostAddress(page))? {
            Answer::HostAddress(address) => address,
            _ => None,
        };
        let host = *evict_if_full(&mut lock(&self.other_pages)).entry(page).or_insert_with(ask);
        let place = self.process.as_ref().zip(host);
        place.is_some_and(|(process, host)| process.read(host + (physical - page), buffer))
    }

    fn ask(&self, machine: &impl Machine, address: u64, buffer: &mut [u8]) -> bool {
        let (length, registers) = (buffer.len() as u64, machine.general_registers(self.arch));
        match self.harness.ask(&Question::Bytes { address, length, registers }) {
            Some(Answer::Bytes(bytes)) if bytes.len() == buffer.len() => {
                buffer.copy_from_slice(&bytes);
                true
            }
            _ => false,
        }
    }
}
