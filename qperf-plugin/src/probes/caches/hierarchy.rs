//! The levels of the model: a first level and a TLB for each vCPU, and a last level for all.

use std::sync::OnceLock;

use qperf_format::cache::{Geometry, Level};

use super::sets::Sets;

/// Where an access goes.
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
    /// Each is made when its vCPU first runs.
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

    /// `first` is the level at which the access starts.
    #[inline(always)]
    pub fn access(
        &self,
        cpu: usize,
        first: Level,
        Address { running, physical }: Address,
    ) -> Missed {
        let core = self.cores[cpu].get_or_init(|| {
            let sets = |level: Level| Sets::new(self.levels[level as usize]);
            Core {
                instructions: sets(Level::Instructions),
                data: sets(Level::Data),
                tlb: sets(Level::Tlb),
            }
        });
        // An entry is for one mapping of a page, which keeps address spaces apart as their ids would.
        let mapping = physical.wrapping_sub(running).wrapping_mul(0x9e37_79b9_7f4a_7c15);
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
