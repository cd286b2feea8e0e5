//! Finds the physical address of a load or a store.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::qemu::MemoryAccess;

const SMALLEST_PAGE_BITS: u32 = 10;
const UNTOLD_BITS: u32 = 10;
const NO_PAGE: u64 = u64::MAX;

pub struct Physical {
    /// One for each vCPU.
    recent: Box<[Recent]>,
    /// The pages for which QEMU gave no address, each at its hash. It would complain of every
    /// further question.
    untold: Box<[AtomicU64]>,
}

/// The page of a vCPU's last access. No guest changes a mapping without an access to another page.
#[repr(align(128))]
struct Recent {
    page: AtomicU64,
    distance: AtomicU64,
}

impl Physical {
    pub fn new(vcpus: usize) -> Self {
        Self {
            recent: (0..vcpus)
                .map(|_| Recent { page: NO_PAGE.into(), distance: 0.into() })
                .collect(),
            untold: (0..1 << UNTOLD_BITS).map(|_| NO_PAGE.into()).collect(),
        }
    }

    /// The physical address if QEMU gives it, and otherwise the running one. `None` for a device.
    #[inline(always)]
    pub fn address(&self, cpu: usize, access: &MemoryAccess, running: u64) -> Option<u64> {
        let (page, recent) = (running >> SMALLEST_PAGE_BITS, &self.recent[cpu]);
        if recent.page.load(Relaxed) == page {
            return Some(running.wrapping_add(recent.distance.load(Relaxed)));
        }
        let hash = page.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - UNTOLD_BITS);
        let untold = &self.untold[hash as usize];
        let physical =
            match (untold.load(Relaxed) != page).then(|| access.target_at(running)).flatten() {
                Some(target) => (!target.is_device()).then(|| target.physical_address()),
                None => {
                    untold.store(page, Relaxed);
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
