//! Reads the memory of interrupted code. Its handler may have other page tables, or no right to it.

use std::cell::Cell;

use qperf_format::arch::{Arch, System, Tables};

use super::machine::Machine;
use super::paging::{PhysicalMemory, walk};

/// Whose addresses are read.
#[derive(Clone, Copy)]
pub enum Space {
    /// Those of the running code.
    Running,
    /// The same, with the pages that its privilege does not allow.
    WithUserPages,
    /// Those that this value of the `address_space` register gives.
    Other(u64),
}

/// The guest as the code of one frame has it.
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
        let physical = self.arch.system.as_ref().and_then(|system| {
            let tables = (system.tables)(self.root_register(self.arch)?, &|it| self.register(it))?;
            self.translate(system, tables, address)
        });
        physical.is_some_and(|physical| (self.memory)(physical, buffer))
    }

    fn translate(&self, system: &System, tables: Tables, address: u64) -> Option<u64> {
        let Tables { address_bits, has_high_half, .. } = tables;
        let is_high = has_high_half && address.cast_signed() >> (address_bits - 1) == -1;
        if address >> address_bits != 0 && !is_high {
            return None;
        }
        walk(system, tables, self.arch.word, address, self.memory).ok()?
    }
}
