//! Translates virtual addresses by the guest's page tables, where QEMU shows the registers that
//! select them.

use qperf_format::arch::{Arch, ArchId, Tables};

use super::machine::Machine;

/// Fills a buffer from a physical address, if RAM is there.
pub type PhysicalMemory = Box<dyn Fn(u64, &mut [u8]) -> bool + Send + Sync>;

/// A translation regime: how the running code's virtual addresses become physical ones.
#[derive(Clone, Copy)]
pub enum Regime {
    Identity,
    /// A direct mapping window of LoongArch, in which the low 48 bits are the physical address.
    Window,
    /// By page tables, whose entries have this many bytes.
    Paged(Tables, u8),
}

impl Regime {
    /// The part of the address space, 0 or 1, that an address is in. AArch64 has a regime for each
    /// half. LoongArch uses page tables where the top bits are all alike, and windows elsewhere.
    pub fn part(arch: &Arch, address: u64) -> usize {
        match arch.id {
            ArchId::Aarch64 => usize::from(address >> 55 & 1 == 1),
            ArchId::Loongarch64 => usize::from(!matches!(address >> 48, 0 | 0xffff)),
            ArchId::Riscv32 | ArchId::Riscv64 | ArchId::I386 | ArchId::X86_64 => 0,
            ArchId::Arm | ArchId::CortexM => 0,
        }
    }

    /// The regime of one part, or `None` if the registers do not tell, as with a second stage.
    pub fn of(arch: &Arch, machine: &impl Machine, part: usize) -> Option<Self> {
        match arch.id {
            ArchId::CortexM => Some(Self::Identity),
            ArchId::Riscv32 | ArchId::Riscv64 => Self::of_riscv(arch, machine),
            ArchId::Aarch64 => Self::of_aarch64(machine, part),
            ArchId::Loongarch64 => (part == 1).then_some(Self::Window),
            ArchId::I386 | ArchId::X86_64 => Self::of_x86(machine),
            ArchId::Arm => {
                let controls = ["SCTLR", "SCTLR_S", "SCTLR_EL2"].map(|it| machine.register(it));
                let any = controls.into_iter().flatten().reduce(|a, b| a | b)?;
                (any & 1 == 0).then_some(Self::Identity)
            }
        }
    }

    fn of_riscv(arch: &Arch, machine: &impl Machine) -> Option<Self> {
        const MACHINE: u64 = 3;
        /// Loads and stores have the privilege of the code that was interrupted.
        const MPRV: u64 = 1 << 17;
        const MPV: u64 = 1 << 39;
        match machine.register("priv")? {
            MACHINE => match machine.register("mstatus")? {
                status if status & MPRV == 0 || status >> 11 & 3 == MACHINE => {
                    return Some(Self::Identity);
                }
                status if status & MPV != 0 => return None,
                _ => {}
            },
            0 | 1 => {}
            _ => return None,
        }
        // A hart without an MMU has no such register.
        let satp = machine.register("satp").unwrap_or(0);
        let tables = (arch.system.as_ref()?.tables)(satp, &|name| machine.register(name));
        Some(tables.map_or(Self::Identity, |tables| Self::Paged(tables, arch.word)))
    }

    fn of_aarch64(machine: &impl Machine, half: usize) -> Option<Self> {
        const SECOND_STAGE: u64 = 1 | 1 << 12;
        /// Programs run under EL2's tables.
        const TGE: u64 = 1 << 27;
        let hypervisor = machine.register("HCR_EL2").unwrap_or(0);
        let [system_control, control, roots @ ..] = match machine.register("cpsr")? >> 2 & 3 {
            3 => ["SCTLR_EL3", "TCR_EL3", "TTBR0_EL3", "TTBR0_EL3"],
            level if level == 2 || hypervisor & TGE != 0 => {
                ["SCTLR_EL2", "TCR_EL2", "TTBR0_EL2", "TTBR1_EL2"]
            }
            _ if hypervisor & SECOND_STAGE != 0 => return None,
            // Later QEMUs call it `SCTLR_EL1`, but they translate addresses for the plugin.
            _ => ["SCTLR", "TCR_EL1", "TTBR0_EL1", "TTBR1_EL1"],
        };
        if machine.register(system_control)? & 1 == 0 {
            return Some(Self::Identity);
        }
        let control = machine.register(control)? >> (16 * half);
        let page_bits = [[12, 16, 14, 0], [0, 14, 12, 16]][half][(control >> 14 & 3) as usize];
        let address_bits = 64 - (control & 0x3f) as u32;
        let root = machine.register(roots[half])? & ((1 << 48) - 8);
        let tables = Tables { root, page_bits, address_bits, has_high_half: half == 1 };
        (page_bits != 0 && (25..=52).contains(&address_bits)).then_some(Self::Paged(tables, 8))
    }

    fn of_x86(machine: &impl Machine) -> Option<Self> {
        const PAGING: u64 = 1 << 31;
        const PAE: u64 = 1 << 5;
        const LA57: u64 = 1 << 12;
        const LONG_MODE: u64 = 1 << 10;
        if machine.register("cr0")? & PAGING == 0 {
            return Some(Self::Identity);
        }
        let (address_bits, entry_bytes, alignment) = match machine.register("cr4")? {
            features if features & PAE == 0 => (32, 4, 4096),
            _ if machine.register("efer")? & LONG_MODE == 0 => (32, 8, 32),
            features => (if features & LA57 == 0 { 48 } else { 57 }, 8, 4096),
        };
        let root = machine.register("cr3")? & ((1 << 52) - alignment);
        let tables = Tables { root, page_bits: 12, address_bits, has_high_half: address_bits > 32 };
        Some(Self::Paged(tables, entry_bytes))
    }
}

/// Walks the page tables to a physical address. Gives `Some(None)` if `address` is unmapped, and
/// `None` if a table is outside main memory. Address bits above `address_bits` are ignored.
pub fn walk(
    arch: &Arch,
    Tables { root: mut table, page_bits, address_bits, .. }: Tables,
    entry_bytes: u8,
    address: u64,
    memory: &PhysicalMemory,
) -> Option<Option<u64>> {
    let system = arch.system.as_ref()?;
    let (index_bits, mut rest) = (page_bits - entry_bytes.ilog2(), low_bits(address, address_bits));
    for shift in (page_bits..address_bits).step_by(index_bits as usize).rev() {
        let (at, mut entry) = (table + (rest >> shift) * u64::from(entry_bytes), [0; 8]);
        if !memory(at, &mut entry[..entry_bytes.into()]) {
            return None;
        }
        let Some((target, may_be_table)) = (system.entry)(u64::from_le_bytes(entry)) else { break };
        (table, rest) = (target, low_bits(rest, shift));
        if !may_be_table || shift == page_bits {
            return Some(Some(target - low_bits(target, shift) + rest));
        }
    }
    Some(None)
}

fn low_bits(value: u64, count: u32) -> u64 {
    value & ((1 << count) - 1)
}
