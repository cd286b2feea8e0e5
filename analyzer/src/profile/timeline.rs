//! Samples in time order. A long run has its times rounded, so that equal samples merge.

use super::{Amount, SampleKey};

/// Up to this many samples each keep their own time.
const MAX_TICKS: usize = 250_000;
/// Rounding stops before the run is fewer steps long than this.
const MIN_STEPS: u64 = 128;

/// Equal samples from one step of time. Ticks never span console lines or phases.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick {
    /// Host time.
    pub micros: u64,
    /// The index of the console line that it follows.
    pub line: u32,
    pub key: SampleKey,
    pub amount: Amount,
}

pub struct Timeline {
    pub ticks: Vec<Tick>,
    /// What times are rounded down to.
    pub step_micros: u64,
    capacity: usize,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { ticks: Vec::new(), step_micros: 1, capacity: MAX_TICKS }
    }
}

impl Timeline {
    pub(super) fn push(&mut self, tick: Tick) {
        if self.ticks.len() >= self.capacity {
            self.make_room();
        }
        self.ticks.push(tick);
    }

    /// Rounds, sorts and merges the ticks, as they must be before they are read.
    pub(super) fn settle(&mut self) {
        for tick in &mut self.ticks {
            tick.micros -= tick.micros % self.step_micros;
        }
        self.ticks.sort_unstable();
        self.ticks.dedup_by(|next, kept| {
            let is_same = (next.micros, next.line, next.key) == (kept.micros, kept.line, kept.key);
            if is_same {
                kept.amount += next.amount;
            }
            is_same
        });
    }

    pub fn end_micros(&self) -> u64 {
        self.ticks.last().map_or(0, |tick| tick.micros.saturating_add(self.step_micros))
    }

    fn make_room(&mut self) {
        self.settle();
        let longest_step = self.end_micros() / MIN_STEPS;
        while self.ticks.len() > self.capacity * 3 / 4 && self.step_micros * 4 <= longest_step {
            self.step_micros *= 4;
            self.settle();
        }
        // What is left differs in stack or line, and must be kept.
        self.capacity = self.capacity.max(self.ticks.len() * 4 / 3);
    }
}

#[cfg(test)]
mod tests {
    use qperf_format::arch::Mode;

    use super::*;
    use crate::Phase;

    #[test]
    fn a_long_run_is_merged_within_its_lines_and_loses_nothing() {
        let mut timeline = Timeline::default();
        let key = |stack| SampleKey {
            phase: Phase::Boot,
            cpu: None,
            mode: Mode::Kernel,
            task: None,
            stack,
        };
        for index in 0..1_000_000 {
            let (micros, line) = (u64::from(index) * 50, index / 100_001);
            timeline.push(Tick {
                micros,
                line,
                key: key(index % 7),
                amount: Amount { samples: 1, weight: 2 },
            });
        }
        timeline.settle();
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
