//! Reads the memory of code that a trap interrupted. The running handler may have other page
//! tables, or no right to read user pages, and then the plugin walks the page tables itself.

use std::cell::Cell;

use qperf_format::arch::Arch;

use super::machine::Machine;
use super::paging::{PhysicalMemory, walk};

/// The address space to read from.
#[derive(Clone, Copy)]
pub enum Space {
    /// The running code's address space.
    Running,
    /// The running code's address space, including pages that its privilege level may not read.
    WithUserPages,
    /// The address space that this value of the page table register selects.
    Other(u64),
}

/// A [`Machine`] that reads from a chosen address space. A stack walk sets `space` at each trap.
pub struct InSpace<'a, M> {
    pub arch: &'static Arch,
    pub machine: &'a M,
    pub memory: &'a PhysicalMemory,
    pub space: Cell<Space>,
}

impl<M: Machine> Machine for InSpace<'_, M> {
    fn register(&self, name: &str) -> Option<u64> {
        match (self.space.get(), &self.arch.address_space) {
            (Space::Other(root), Some(field)) if field.register == name => Some(root),
            _ => self.machine.register(name),
        }
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        match self.space.get() {
            Space::Running => self.machine.read(address, buffer),
            Space::WithUserPages => {
                self.machine.read(address, buffer) || self.read_by_tables(address, buffer)
            }
            Space::Other(_) => self.read_by_tables(address, buffer),
        }
    }
}

impl<M: Machine> InSpace<'_, M> {
    fn read_by_tables(&self, address: u64, buffer: &mut [u8]) -> bool {
        self.translate(address).is_some_and(|physical| (self.memory)(physical, buffer))
    }

    fn translate(&self, address: u64) -> Option<u64> {
        let system = self.arch.system.as_ref()?;
        let tables = (system.tables)(self.root_register(self.arch)?, &|it| self.register(it))?;
        let bits = tables.address_bits;
        let is_high = tables.has_high_half && address.cast_signed() >> (bits - 1) == -1;
        let is_in_range = address >> bits == 0 || is_high;
        if is_in_range {
            walk(self.arch, tables, self.arch.word, address, self.memory)?
        } else {
            None
        }
    }
}
