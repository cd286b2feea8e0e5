//! Samples in time order. A long run has its times rounded, so that equal samples merge and memory
//! stays bounded. A *tick* is one sample, or several that were merged.

/// How many ticks a timeline stores before it starts to round their times.
pub const MAX_TICKS: usize = 250_000;
/// The fewest steps of time that rounding may divide a run into.
const MIN_STEPS: u64 = 128;

/// A number of samples, and their total weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amount {
    pub samples: u64,
    pub weight: u64,
}

impl std::ops::AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.weight = self.weight.saturating_add(other.weight);
    }
}

/// Sorts the items by their keys, and adds up the amounts of those with one key.
pub fn merge_equal<T, Key: Ord>(
    items: &mut Vec<T>,
    key: impl Fn(&T) -> Key,
    amount: impl Fn(&mut T) -> &mut Amount,
) {
    items.sort_unstable_by_key(&key);
    items.dedup_by(|next, kept| {
        let is_same = key(next) == key(kept);
        if is_same {
            *amount(kept) += *amount(next);
        }
        is_same
    });
}

/// The samples with one key from one step of time. A tick never spans two console lines.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick<Key> {
    /// The host time, rounded down to the timeline's step.
    pub micros: u64,
    /// The index of the last console line that was complete before the samples.
    pub line: u32,
    pub key: Key,
    pub amount: Amount,
}

pub struct Timeline<Key> {
    pub ticks: Vec<Tick<Key>>,
    /// Times are rounded down to a multiple of this step.
    pub step_micros: u64,
    capacity: usize,
}

impl<Key: Copy + Ord> Timeline<Key> {
    /// An empty timeline, which rounds times once it has more than `capacity` ticks.
    pub(super) fn new(capacity: usize) -> Self {
        Self { ticks: Vec::new(), step_micros: 1, capacity }
    }

    pub(super) fn push(&mut self, tick: Tick<Key>) {
        if self.ticks.len() >= self.capacity {
            self.coarsen();
        }
        self.ticks.push(tick);
    }

    /// A sorted copy whose keys are mapped by `new_key`, without the ticks for which that gives `None`.
    pub fn rekeyed<New: Copy + Ord>(&self, new_key: impl Fn(Key) -> Option<New>) -> Timeline<New> {
        let ticks = self.ticks.iter().filter_map(|&Tick { micros, line, key, amount }| {
            Some(Tick { micros, line, key: new_key(key)?, amount })
        });
        let mut timeline = Timeline::new(self.capacity);
        timeline.step_micros = self.step_micros;
        timeline.ticks.reserve_exact(self.ticks.len());
        timeline.ticks.extend(ticks);
        timeline.round_and_merge();
        timeline.ticks.shrink_to_fit();
        timeline
    }

    pub fn end_micros(&self) -> u64 {
        self.ticks.last().map_or(0, |tick| tick.micros.saturating_add(self.step_micros))
    }

    fn round_and_merge(&mut self) {
        for tick in &mut self.ticks {
            tick.micros -= tick.micros % self.step_micros;
        }
        merge_equal(&mut self.ticks, |it| (it.micros, it.line, it.key), |it| &mut it.amount);
    }

    fn coarsen(&mut self) {
        self.round_and_merge();
        let longest_step = self.end_micros() / MIN_STEPS;
        while self.ticks.len() > self.capacity * 3 / 4 && self.step_micros * 4 <= longest_step {
            self.step_micros *= 4;
            self.round_and_merge();
        }
        // The remaining ticks differ in stack or line and cannot merge, so the capacity grows instead.
        self.capacity = self.capacity.max(self.ticks.len() * 4 / 3);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_is_merged_within_its_lines_and_loses_nothing() {
        let mut timeline = Timeline::new(MAX_TICKS);
        for index in 0..1_000_000 {
            let (micros, line) = (u64::from(index) * 50, index / 100_001);
            timeline.push(Tick {
                micros,
                line,
                key: index % 7,
                amount: Amount { samples: 1, weight: 2 },
            });
        }
        let timeline = timeline.rekeyed(Some);
        assert!(timeline.ticks.len() <= MAX_TICKS && timeline.ticks.is_sorted());
        let samples_after = |line| -> u64 {
            timeline
                .ticks
                .iter()
                .filter(|tick| tick.line == line)
                .map(|tick| tick.amount.weight / 2)
                .sum()
        };
        assert_eq!([0, 4, 9].map(samples_after), [100_001, 100_001, 99_991]);
    }
}
