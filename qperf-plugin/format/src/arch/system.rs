//! How a processor takes traps and maps addresses, for architectures whose system registers QEMU
//! shows. A vector is the first instruction that runs after a trap.

use super::cause::Cause;
use super::mode::Mode;

/// Reads a register by QEMU's name for it.
pub type Registers<'a> = &'a dyn Fn(&str) -> Option<u64>;

#[derive(Clone, Copy, Debug)]
pub struct System {
    /// This is `None` on x86, which lists its vectors in memory and pushes the interrupted state.
    pub vectors: Option<Vectors>,
    /// The page tables that a value of the `address_space` register selects.
    pub tables: fn(u64, Registers) -> Option<Tables>,
    /// Decodes a valid page table entry: its physical address, and whether a table may be there.
    pub entry: fn(u64) -> Option<(u64, bool)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Vectors {
    /// Whether a trap into this mode starts at this address.
    pub is_vector: fn(u64, Mode, Registers) -> bool,
    /// For a handler in this mode: the interrupted mode, and the register that holds the
    /// interrupted stack pointer at the vector.
    pub interrupted: fn(Mode, Registers) -> Option<(Mode, &'static str)>,
    /// The cause of a trap, from the vector's address, the handler's mode and the word size.
    pub cause: fn(u64, Mode, u8, Registers) -> Option<Cause>,
    /// Whether a load or a store caused the trap, from the vector's address and the handler's mode.
    pub is_data_fault: fn(u64, Mode, Registers) -> bool,
}

/// A tree of page tables, each a page of entries that are as wide as an address.
#[derive(Clone, Copy, Debug)]
pub struct Tables {
    pub root: u64,
    pub page_bits: u32,
    pub address_bits: u32,
    /// Whether these tables also map the top of the address space.
    pub has_high_half: bool,
}

pub(super) const RISCV64: System = System {
    vectors: Some(Vectors {
        is_vector: |address, mode, read| {
            let vector = if mode == Mode::Firmware { "mtvec" } else { "stvec" };
            mode != Mode::User
                && read(vector).is_some_and(|vector| {
                    // In vectored mode, which bit 0 selects, each interrupt has its own instruction.
                    let offset = address.wrapping_sub(vector & !3);
                    let is_for = |cause: u64| offset == 4 * (cause & 0xfff);
                    offset == 0 || vector & 1 == 1 && read(riscv_cause(mode)).is_some_and(is_for)
                })
        },
        interrupted: |mode, read| {
            let previous = match mode {
                Mode::Firmware => read("mstatus")? >> 11 & 3,
                _ => read("sstatus")? >> 8 & 1,
            };
            let modes = [Mode::User, Mode::Kernel, Mode::Unknown, Mode::Firmware];
            Some((modes[previous as usize], "sp"))
        },
        cause: |_, mode, word, read| {
            let cause = read(riscv_cause(mode))?;
            Some(Cause::of_riscv(cause >> (8 * word - 1) == 1, cause as u16 & 0xfff))
        },
        is_data_fault: |_, mode, read| matches!(read(riscv_cause(mode)), Some(4..=7 | 13 | 15)),
    }),
    tables: |satp, _| {
        let levels = (satp >> 60).checked_sub(5).filter(|levels| (3..=5).contains(levels))? as u32;
        let root = (satp & ((1 << 44) - 1)) << 12;
        Some(Tables { root, page_bits: 12, address_bits: 12 + 9 * levels, has_high_half: true })
    },
    entry: |entry| (entry & 1 == 1).then_some((entry << 10 >> 20 << 12, entry & 0xe == 0)),
};

fn riscv_cause(handler: Mode) -> &'static str {
    if handler == Mode::Firmware { "mcause" } else { "scause" }
}

pub(super) const RISCV32: System = System {
    tables: |satp, _| {
        let root = (satp & ((1 << 22) - 1)) << 12;
        let tables = Tables { root, page_bits: 12, address_bits: 32, has_high_half: false };
        (satp >> 31 == 1).then_some(tables)
    },
    ..RISCV64
};

pub(super) const AARCH64: System = System {
    vectors: Some(Vectors {
        is_vector: |address, mode, read| {
            let base = || match mode {
                // The name depends on QEMU's version.
                Mode::Kernel => read("VBAR").or_else(|| read("VBAR_EL1")),
                Mode::Hypervisor => read("VBAR_EL2"),
                Mode::Firmware => read("VBAR_EL3"),
                _ => None,
            };
            // A trap masks all interrupts, and other code may lie in the slots that are never used.
            address.is_multiple_of(0x80)
                && base().is_some_and(|base| address.wrapping_sub(base) < 0x600)
                && read("cpsr").is_some_and(|status| status & 0x3c0 == 0x3c0)
                && read(saved_status(mode)).is_some_and(|status| fits_slot(address, mode, status))
        },
        interrupted: |mode, read| {
            let status = read(saved_status(mode))?;
            let previous = exception_level(status);
            // A guest of a hypervisor or of firmware has page tables that qperf does not follow.
            let is_followed = previous == mode || previous == Mode::User && mode != Mode::Firmware;
            is_followed.then_some((previous, if status & 1 == 0 { "SP_EL0" } else { "sp" }))
        },
        cause: |address, mode, _, read| {
            Some(Cause::of_aarch64(address >> 7 & 3, exception_class(mode, read)?))
        },
        is_data_fault: |address, mode, read| {
            address >> 7 & 3 == 0 && matches!(exception_class(mode, read), Some(0x24 | 0x25))
        },
    }),
    tables: |ttbr, read| {
        let control = read("TCR_EL1")?;
        let page_bits = *[12, 16, 14].get((control >> 14 & 3) as usize)?;
        let address_bits = 64 - (control & 0x3f) as u32;
        let root = ttbr & ((1 << 48) - 64);
        // Wider addresses have entries of another form.
        let tables = Tables { root, page_bits, address_bits, has_high_half: false };
        (25..=48).contains(&address_bits).then_some(tables)
    },
    entry: |entry| (entry & 1 == 1).then_some((entry & ((1 << 48) - 4096), entry & 2 != 0)),
};

fn exception_class(handler: Mode, read: Registers) -> Option<u16> {
    let syndrome = read(match handler {
        Mode::Hypervisor => "ESR_EL2",
        Mode::Firmware => "ESR_EL3",
        _ => "ESR_EL1",
    })?;
    Some((syndrome >> 26 & 0x3f) as u16)
}

fn saved_status(handler: Mode) -> &'static str {
    match handler {
        Mode::Hypervisor => "SPSR_EL2",
        Mode::Firmware => "SPSR_EL3",
        _ => "SPSR_EL1",
    }
}

fn exception_level(status: u64) -> Mode {
    [Mode::User, Mode::Kernel, Mode::Hypervisor, Mode::Firmware][(status >> 2 & 3) as usize]
}

/// Whether code with this saved status can have trapped to the vector at this address.
fn fits_slot(address: u64, handler: Mode, status: u64) -> bool {
    if exception_level(status) != handler {
        return address >> 9 & 3 == 2;
    }
    // An IRQ, FIQ or SError from the handler's own level is not taken while its mask bit is set.
    let mask = [0, 0x80, 0x40, 0x100][(address >> 7 & 3) as usize];
    address >> 9 & 3 == status & 1 && status & mask == 0
}

const PAGING_IS_ON: u64 = 1 << 31;

pub(super) const X86_64: System = System {
    vectors: None,
    tables: |cr3, read| {
        let address_bits = if read("cr4")? & 1 << 12 == 0 { 48 } else { 57 };
        let root = cr3 & ((1 << 52) - 4096);
        Some(Tables { root, page_bits: 12, address_bits, has_high_half: true })
    },
    entry: |entry| (entry & 1 == 1).then_some((entry & ((1 << 52) - 4096), entry & 0x80 == 0)),
};

pub(super) const I386: System = System {
    tables: |cr3, read| {
        // With PAE, entries are wider than an address.
        let is_plain = read("cr0")? & PAGING_IS_ON != 0 && read("cr4")? & 1 << 5 == 0;
        let root = cr3 & !0xfff;
        is_plain.then_some(Tables { root, page_bits: 12, address_bits: 32, has_high_half: false })
    },
    ..X86_64
};
