//! Each instruction's exact misses.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use qperf_format::address::Location;
use qperf_format::arch::Mode;
use qperf_format::cache::Level;
use qperf_format::recording::InstructionCount;

use crate::hash::QuickMap;
use crate::sync::{forever, lock};

/// For each level, the misses that were not beneath an ignored call, and those that were.
type Misses = [[AtomicU64; 2]; 4];

/// An instruction in one translation of it. Most never miss, and so never get a tally.
pub struct Culprit {
    place: (Location, Mode),
    misses: OnceLock<&'static Misses>,
}

impl Culprit {
    pub fn new(location: Location, mode: Mode) -> Self {
        Self { place: (location, mode), misses: OnceLock::new() }
    }
}

#[derive(Default)]
pub struct Tallies(Mutex<QuickMap<(Location, Mode), &'static Misses>>);

impl Tallies {
    pub fn add(&self, culprit: &Culprit, level: Level, is_beneath_ignored: bool) {
        let find =
            || *lock(&self.0).entry(culprit.place).or_insert_with(|| forever(Misses::default()));
        let misses = &culprit.misses.get_or_init(find)[level as usize];
        misses[usize::from(is_beneath_ignored)].fetch_add(1, Relaxed);
    }

    pub fn take(&self) -> [Vec<InstructionCount>; 4] {
        let mut levels = <[Vec<_>; 4]>::default();
        for (&(location, mode), misses) in &*lock(&self.0) {
            for (counts, misses) in levels.iter_mut().zip(*misses) {
                let [elsewhere, beneath_ignored] = misses.each_ref().map(|it| it.swap(0, Relaxed));
                let count = elsewhere + beneath_ignored;
                counts.extend((count > 0).then_some(InstructionCount {
                    location,
                    mode,
                    count,
                    beneath_ignored,
                }));
            }
        }
        levels
    }
}
