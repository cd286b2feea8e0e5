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

/// The virtual page of a vCPU's last access, and its distance to the physical page. This cannot go
/// stale: to change the mapping, the guest writes to a page table, which replaces this entry.
#[repr(align(128))]
struct Recent {
    page: AtomicU64,
    distance: AtomicU64,
}

impl Physical {
    pub fn new(vcpus: usize) -> Self {
        let recent = |_| Recent { page: NO_PAGE.into(), distance: 0.into() };
        Self {
            recent: (0..vcpus).map(recent).collect(),
            unresolved: (0..1 << UNRESOLVED_SLOT_BITS).map(|_| NO_PAGE.into()).collect(),
        }
    }

    /// The physical address if QEMU gives it, and otherwise the virtual one. `None` for a device.
    #[inline(always)]
    pub fn address(&self, cpu: usize, access: &MemoryAccess, running: u64) -> Option<u64> {
        let (page, recent) = (running >> SMALLEST_PAGE_BITS, &self.recent[cpu]);
        if recent.page.load(Relaxed) == page {
            return Some(running.wrapping_add(recent.distance.load(Relaxed)));
        }
        let hash = page.wrapping_mul(GOLDEN_RATIO) >> (64 - UNRESOLVED_SLOT_BITS);
        let unresolved = &self.unresolved[hash as usize];
        let target =
            if unresolved.load(Relaxed) == page { None } else { access.target_at(running) };
        let physical = match target {
            Some(target) => (!target.is_device()).then(|| target.physical_address()),
            None => {
                unresolved.store(page, Relaxed);
                Some(running)
            }
        };
        recent.page.store(physical.map_or(NO_PAGE, |_| page), Relaxed);
        recent.distance.store(physical?.wrapping_sub(running), Relaxed);
        physical
    }

    pub fn forget(&self) {
        self.recent.iter().for_each(|recent| recent.page.store(NO_PAGE, Relaxed));
    }
}
