//! Picks the occurrences of an event that are sampled.

use crate::hash::GOLDEN_RATIO;

/// Picks one occurrence at random from each interval of `period` occurrences. Every sample then
/// weighs exactly one period, and no loop in the guest can stay in step with the samples. The picks
/// depend only on the period and the sampler's index, so other events in the run do not change
/// them.
pub struct Picker {
    period: u64,
    seed: u64,
    interval: u64,
    due: u64,
    /// How often `count_one` has been called.
    counted: u64,
}

impl Picker {
    pub fn new(period: u64, sampler: usize) -> Self {
        let seed = (sampler as u64) << 48;
        let mut picker = Self { period, seed, interval: 0, due: 0, counted: 0 };
        picker.advance();
        picker
    }

    /// How many occurrences come before the one to sample next.
    pub fn due(&self) -> u64 {
        self.due
    }

    /// Counts one more occurrence, and says whether to sample it.
    pub fn count_one(&mut self) -> bool {
        self.counted += 1;
        let is_due = self.due < self.counted;
        if is_due {
            self.advance();
        }
        is_due
    }

    pub fn advance(&mut self) {
        self.due = self.interval * self.period + scramble(self.seed + self.interval) % self.period;
        self.interval += 1;
    }
}

/// The SplitMix64 generator's output for this step.
fn scramble(step: u64) -> u64 {
    let mut bits = step.wrapping_add(1).wrapping_mul(GOLDEN_RATIO);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_interval_gets_one_sample_at_an_even_spread_of_positions() {
        let mut picker = Picker::new(10, 3);
        let mut hits = [0; 10];
        for interval in 0..100_000 {
            assert_eq!(picker.due() / 10, interval);
            hits[(picker.due() % 10) as usize] += 1;
            picker.advance();
        }
        assert!(hits.iter().all(|count| (9_700..10_300).contains(count)), "{hits:?}");
    }
}
