//! Finds the physical address of a load or a store, with as few slow calls to QEMU as possible.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::hash::GOLDEN_RATIO;
use crate::qemu::MemoryAccess;

const SMALLEST_PAGE_BITS: u32 = 10;
const UNRESOLVED_SLOT_BITS: u32 = 10;
const NO_PAGE: u64 = u64::MAX;

pub struct Physical {
    /// One for each vCPU.
    recent: Box<[Recent]>,
    /// A hash table of the pages for which QEMU gave no address. QEMU would write a complaint to
    /// its log each time that it was asked again.
    unresolved: Box<[AtomicU64]>,
}

/// A cache of one entry: the virtual page of a vCPU's last access, and its physical minus its virtual
/// address. To edit a page table, a vCPU stores to another page, which evicts the entry.
#[repr(align(128))]
struct Recent {
    page: AtomicU64,
    offset: AtomicU64,
}

impl Physical {
    pub fn new(vcpus: usize) -> Self {
        let recent = |_| Recent { page: NO_PAGE.into(), offset: 0.into() };
        Self {
            recent: (0..vcpus).map(recent).collect(),
            unresolved: (0..1 << UNRESOLVED_SLOT_BITS).map(|_| NO_PAGE.into()).collect(),
        }
    }

    /// The physical address if QEMU gives it, and otherwise the virtual one. `None` for a device.
    #[inline(always)]
    pub fn address(&self, cpu: usize, access: &MemoryAccess, virtual_address: u64) -> Option<u64> {
        let (page, recent) = (virtual_address >> SMALLEST_PAGE_BITS, &self.recent[cpu]);
        if recent.page.load(Relaxed) == page {
            return Some(virtual_address.wrapping_add(recent.offset.load(Relaxed)));
        }
        let hash = page.wrapping_mul(GOLDEN_RATIO) >> (64 - UNRESOLVED_SLOT_BITS);
        let unresolved = &self.unresolved[hash as usize];
        let target =
            if unresolved.load(Relaxed) == page { None } else { access.target_at(virtual_address) };
        let physical = match target {
            Some(target) => (!target.is_device()).then(|| target.physical_address()),
            None => {
                unresolved.store(page, Relaxed);
                Some(virtual_address)
            }
        };
        recent.page.store(physical.map_or(NO_PAGE, |_| page), Relaxed);
        recent.offset.store(physical?.wrapping_sub(virtual_address), Relaxed);
        physical
    }

    /// Empties the caches, which miss any change of mapping while instrumentation is disabled.
    pub fn forget(&self) {
        self.recent.iter().for_each(|recent| recent.page.store(NO_PAGE, Relaxed));
    }
}
