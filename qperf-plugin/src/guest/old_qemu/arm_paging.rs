//! Translates a virtual address of 32-bit Arm by the guest's page tables.

use qperf_format::arch::{AARCH64, Tables};

use crate::guest::machine::Machine;
use crate::guest::paging::{PhysicalMemory, walk};

/// Gives `Some(None)` if the address is unmapped, and `None` under a hypervisor or if the tables
/// cannot be read.
pub fn translate(
    machine: &impl Machine,
    memory: &PhysicalMemory,
    address: u64,
) -> Option<Option<u64>> {
    const HYPERVISOR_MODE: u64 = 0x1a;
    const LONG_DESCRIPTORS: u64 = 1 << 31;
    let read = |name| machine.register(name);
    if read("cpsr")? & 0x1f == HYPERVISOR_MODE || read("HCR_EL2")? & 1 == 1 {
        return None;
    }
    if read("has_mpu")? == 1 || read("SCTLR")? & 1 == 0 {
        return Some(Some(address));
    }
    let (control, roots) = (read("TTBCR")?, [read("TTBR0")?, read("TTBR1")?]);
    let (low_size, high_size) = ((control & 7) as u32, (control >> 16 & 7) as u32);
    let is_above_low = address >> (32 - low_size) != 0;
    if control & LONG_DESCRIPTORS == 0 {
        let root = if is_above_low { roots[1] & !0x3fff } else { roots[0] & !(0x3fff >> low_size) };
        return by_short_descriptors(memory, root & 0xffff_ffff, address);
    }
    let is_high = match high_size {
        0 => is_above_low,
        _ => (address as u32).leading_ones() >= high_size,
    };
    let (root, size) = if is_high { (roots[1], high_size) } else { (roots[0], low_size) };
    let root = root & ((1 << 40) - 16);
    let tables = Tables { root, page_bits: 12, address_bits: 32 - size, has_high_half: false };
    // Long descriptors are the same as those of AArch64.
    if is_high || !is_above_low { walk(&AARCH64, tables, 8, address, memory) } else { Some(None) }
}

fn by_short_descriptors(memory: &PhysicalMemory, root: u64, address: u64) -> Option<Option<u64>> {
    const SUPERSECTION: u64 = 1 << 18;
    let entry = |table: u64, index: u64| {
        let mut bytes = [0; 4];
        memory(table + 4 * index, &mut bytes).then(|| u64::from(u32::from_le_bytes(bytes)))
    };
    let within = |entry: u64, bits: u32| Some(entry >> bits << bits | address & ((1 << bits) - 1));
    let first = entry(root, address >> 20)?;
    Some(match first & 3 {
        0 => None,
        1 => match entry(first & !0x3ff, address >> 12 & 0xff)? {
            second if second & 3 == 0 => None,
            second => within(second, if second & 3 == 1 { 16 } else { 12 }),
        },
        // A supersection may lie above 4 GiB.
        _ if first & SUPERSECTION != 0 => return None,
        _ => within(first, 20),
    })
}
