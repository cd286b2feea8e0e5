//! Counts each instruction's misses exactly, for each level of the cache model.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use qperf_format::address::Location;
use qperf_format::arch::Mode;
use qperf_format::cache::Level;
use qperf_format::recording::InstructionCount;

use crate::hash::QuickMap;
use crate::sync::{forever, lock};

/// For each level, two counts of misses: in ordinary code, and in callees of `--ignore` functions.
type Misses = [[AtomicU64; 2]; 4];

/// One translation's handle on an instruction's counters. Most instructions never miss, so the
/// counters are made or looked up only at the first miss.
pub struct MissCounter {
    pub place: (Location, Mode),
    pub misses: OnceLock<&'static Misses>,
}

#[derive(Default)]
pub struct MissCounts(Mutex<QuickMap<(Location, Mode), &'static Misses>>);

impl MissCounts {
    pub fn add(&self, counter: &MissCounter, level: Level, is_beneath_ignored: bool) {
        let find =
            || *lock(&self.0).entry(counter.place).or_insert_with(|| forever(Misses::default()));
        let misses = &counter.misses.get_or_init(find)[level as usize];
        misses[usize::from(is_beneath_ignored)].fetch_add(1, Relaxed);
    }

    pub fn take(&self) -> [Vec<InstructionCount>; 4] {
        let mut levels = <[Vec<_>; 4]>::default();
        for (&(location, mode), misses) in &*lock(&self.0) {
            for (counts, misses) in levels.iter_mut().zip(*misses) {
                let [elsewhere, beneath_ignored] = misses.each_ref().map(|it| it.swap(0, Relaxed));
                let count = elsewhere + beneath_ignored;
                if count > 0 {
                    counts.push(InstructionCount { location, mode, count, beneath_ignored });
                }
            }
        }
        levels
    }
}
