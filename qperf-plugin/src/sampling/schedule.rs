//! Which occurrences of an event are sampled.

/// Picks one occurrence at random from each stretch of `period` of them. Every sample then weighs
/// exactly one period, and no loop can stay in step with the sampler. The picks depend only on the
/// period and the sampler, so an event is sampled alike whatever other events the run has.
pub struct Schedule {
    period: u64,
    seed: u64,
    stretch: u64,
    due: u64,
    /// The occurrences that `count_one` was told of.
    counted: u64,
}

impl Schedule {
    pub fn new(period: u64, sampler: usize) -> Self {
        let mut schedule =
            Self { period, seed: (sampler as u64) << 48, stretch: 0, due: 0, counted: 0 };
        schedule.advance();
        schedule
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
        self.due = self.stretch * self.period + scramble(self.seed + self.stretch) % self.period;
        self.stretch += 1;
    }
}

/// The SplitMix64 generator's output for this step.
fn scramble(step: u64) -> u64 {
    let mut bits = step.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stretch_gets_one_sample_at_an_even_spread_of_positions() {
        let mut schedule = Schedule::new(10, 3);
        let mut hits = [0; 10];
        for stretch in 0..100_000 {
            assert_eq!(schedule.due() / 10, stretch);
            hits[(schedule.due() % 10) as usize] += 1;
            schedule.advance();
        }
        assert!(hits.iter().all(|count| (9_700..10_300).contains(count)), "{hits:?}");
    }
}
