//! Read access to a vCPU's registers and memory. It is a trait so that the unwinder and the locator
//! can be tested without QEMU.

use qperf_format::arch::{Arch, Mode};
use qperf_format::argument::Argument;
use qperf_format::rule::Register;

pub trait Machine {
    /// Reads a register by QEMU's name for it.
    fn register(&self, name: &str) -> Option<u64>;
    /// Reads at a virtual address. The range must lie within one page. A read of a device fails.
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool;

    /// Like `read`, for a range that may lie in two pages.
    fn read_across_pages(&self, arch: &Arch, address: u64, buffer: &mut [u8]) -> bool {
        let in_first = (arch.page_size - address % arch.page_size).min(buffer.len() as u64);
        let (head, tail) = buffer.split_at_mut(in_first as usize);
        self.read(address, head)
            && (tail.is_empty() || self.read(address.wrapping_add(in_first), tail))
    }

    fn word(&self, arch: &Arch, address: u64) -> Option<u64> {
        self.number(arch, address, arch.word)
    }

    /// Reads a little-endian number of `size` bytes.
    fn number(&self, arch: &Arch, address: u64, size: u8) -> Option<u64> {
        let mut bytes = [0; 8];
        let is_read = self.read_across_pages(arch, arch.wrap(address), &mut bytes[..size.into()]);
        is_read.then(|| u64::from_le_bytes(bytes))
    }

    fn mode(&self, arch: &Arch) -> Mode {
        arch.mode(|name| self.register(name))
    }

    /// Reads a general register by its DWARF number.
    fn general(&self, arch: &Arch, number: Register) -> Option<u64> {
        self.register(arch.registers.get(usize::from(number))?)
    }

    /// The values by which the harness finds this vCPU among those that QEMU's monitor lists.
    fn general_registers(&self, arch: &Arch) -> Vec<u64> {
        arch.registers.iter().filter_map(|name| self.register(name)).collect()
    }

    /// The root of the user page table, if there is one.
    fn address_space(&self, arch: &Arch) -> Option<u64> {
        Some(self.root_register(arch)? & arch.address_space.as_ref()?.mask).filter(|&it| it != 0)
    }

    /// The whole register that holds the page table root, such as `satp` or `cr3`.
    fn root_register(&self, arch: &Arch) -> Option<u64> {
        self.register(arch.address_space.as_ref()?.register)
    }

    fn argument_at(&self, arch: &Arch, place: Argument) -> Option<u64> {
        match place {
            Argument::Usual(index) => self.argument(arch, index.into()),
            Argument::In(register) => self.general(arch, register),
        }
    }

    /// An argument of the function that is just being entered.
    fn argument(&self, arch: &Arch, index: usize) -> Option<u64> {
        if !arch.arguments.is_empty() {
            return self.general(arch, *arch.arguments.get(index)?);
        }
        self.word(arch, self.general(arch, arch.sp)? + (index as u64 + 1) * u64::from(arch.word))
    }
}

#[cfg(test)]
pub mod fake {
    use std::cell::RefCell;
    use std::collections::{BTreeMap, HashMap};

    /// A guest written by hand. A page is mapped once any byte in it was set.
    #[derive(Default)]
    pub struct FakeMachine {
        pub registers: HashMap<&'static str, u64>,
        pub bytes: BTreeMap<u64, u8>,
        pub reads: RefCell<Vec<u64>>,
    }

    impl FakeMachine {
        pub fn write(&mut self, address: u64, bytes: &[u8]) {
            self.bytes.extend((address..).zip(bytes.iter().copied()));
        }
    }

    impl super::Machine for FakeMachine {
        fn register(&self, name: &str) -> Option<u64> {
            self.registers.get(name).copied()
        }

        fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
            self.reads.borrow_mut().push(address);
            for (index, byte) in buffer.iter_mut().enumerate() {
                *byte = self.bytes.get(&(address + index as u64)).copied().unwrap_or(0);
            }
            self.bytes.range(address & !0xfff..=address | 0xfff).next().is_some()
        }
    }
}
