//! Maps single pages into the page table that the boot code set up.

use super::frames::{self, Frame, Words};
use crate::arch::{self, PAGE_SIZE};

const ENTRIES: usize = PAGE_SIZE / size_of::<u64>();
const UNUSED: u64 = 0;

/// The caller flushes the TLB, after a batch of changes.
#[inline(never)]
pub fn map(page: usize, frame: Frame) {
    let previous = replace_entry(page, arch::page_entry(frame.into_address()));
    assert!(previous == UNUSED, "{page:#x} was mapped already");
}

/// The caller flushes the TLB, after a batch of changes.
#[inline(never)]
pub fn unmap(page: usize) -> Frame {
    let entry = replace_entry(page, UNUSED);
    assert!(entry != UNUSED, "{page:#x} was not mapped");
    // SAFETY: `map` gave the frame to this entry alone.
    unsafe { Frame::from_address(arch::entry_address(entry)) }
}

/// Walks down to the entry for `page`, adding the tables that are missing.
fn replace_entry(page: usize, new: u64) -> u64 {
    let index = |level: usize| (page / PAGE_SIZE / ENTRIES.pow(level as u32)) % ENTRIES;
    let mut table = &raw mut arch::root_page_table;
    for level in (1..arch::PAGE_TABLE_LEVELS).rev() {
        // SAFETY: only the boot task changes page tables. The heap is clear of the boot code's large
        // pages, so each entry on the way leads to a table.
        let entry = unsafe { &mut (*table)[index(level)] };
        if *entry == UNUSED {
            *entry = arch::table_entry(frames::allocate().into_address());
        }
        table = (arch::DIRECT_MAP + arch::entry_address(*entry)) as *mut Words;
    }
    // SAFETY: as above.
    core::mem::replace(unsafe { &mut (*table)[index(0)] }, new)
}
