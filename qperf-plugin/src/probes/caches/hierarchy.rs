//! The levels of the cache model: two first-level caches and a TLB for each vCPU, and one
//! last-level cache that all vCPUs share.

use std::sync::OnceLock;

use qperf_format::cache::{Geometry, Level};

use super::sets::Sets;
use crate::hash::GOLDEN_RATIO;

/// The virtual and the physical address of an access.
#[derive(Clone, Copy)]
pub struct Address {
    pub running: u64,
    pub physical: u64,
}

/// The levels that one access missed, as a bit for each.
#[derive(Clone, Copy)]
pub struct Missed(u8);

impl Missed {
    pub fn any(self) -> bool {
        self.0 != 0
    }

    pub fn levels(self) -> impl Iterator<Item = Level> {
        Level::ALL.into_iter().filter(move |&level| self.0 & 1 << level as u8 != 0)
    }
}

struct Core {
    instructions: Sets,
    data: Sets,
    tlb: Sets,
}

pub struct Hierarchy {
    pub levels: [Geometry; 4],
    /// A core's caches are made when its vCPU first runs.
    cores: Box<[OnceLock<Core>]>,
    last: Sets,
}

impl Hierarchy {
    pub fn new(levels: [Geometry; 4], vcpus: usize) -> Self {
        let cores = (0..vcpus).map(|_| OnceLock::new()).collect();
        Self { levels, cores, last: Sets::new(levels[Level::Last as usize]) }
    }

    pub fn line_bytes(&self, level: Level) -> u64 {
        self.levels[level as usize].line
    }

    /// Runs one access through the model. `first` is the instruction cache or the data cache.
    #[inline(always)]
    pub fn access(&self, cpu: usize, first: Level, address: Address) -> Missed {
        let Address { running, physical } = address;
        let core = self.cores[cpu].get_or_init(|| {
            let sets = |level: Level| Sets::new(self.levels[level as usize]);
            let [instructions, data, tlb] =
                [Level::Instructions, Level::Data, Level::Tlb].map(sets);
            Core { instructions, data, tlb }
        });
        // Tagging a TLB entry with its physical page keeps address spaces apart, as ASIDs do.
        let mapping = physical.wrapping_sub(running).wrapping_mul(GOLDEN_RATIO);
        let mut missed = u8::from(core.tlb.misses(running, mapping)) << Level::Tlb as u8;
        let sets = if first == Level::Instructions { &core.instructions } else { &core.data };
        if sets.misses(physical, 0) {
            missed |=
                1 << first as u8 | u8::from(self.last.misses(physical, 0)) << Level::Last as u8;
        }
        Missed(missed)
    }

    pub fn clear(&self) {
        for Core { instructions, data, tlb } in self.cores.iter().filter_map(OnceLock::get) {
            [instructions, data, tlb].into_iter().for_each(Sets::clear);
        }
        self.last.clear();
    }
}
