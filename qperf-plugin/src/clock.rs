//! The instruction clock of each lane, and the instructions that it picks for samples.
//!
//! A lane's counter holds its clock minus the time of its next alarm, so it is "negative" until
//! the alarm is due. It starts at zero, which makes the first block set the first alarm.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::qemu::{Scoreboard, Slot};

/// A counter below this has passed its alarm. It fits an immediate operand on every host.
pub const DUE_BELOW: u64 = 1 << 30;

/// On a cache line of its own, so that lanes do not slow each other.
#[derive(Default)]
#[repr(align(128))]
pub struct PlainCounter {
    pub value: AtomicU64,
    pub last_repeat: AtomicU64,
}

impl PlainCounter {
    /// Only the lane's own thread writes, so this needs no atomic addition.
    #[inline]
    pub fn add(&self, amount: u64) -> u64 {
        let value = self.value.load(Relaxed).wrapping_add(amount);
        // When host time is sampled, nothing is added and it is the timer that writes.
        if amount > 0 {
            self.value.store(value, Relaxed);
        }
        value
    }
}

/// Beside each counter is the address of the repeated string instruction that ran last.
pub enum Counters {
    Inline { value: Slot, last_repeat: Slot },
    Plain(Box<[PlainCounter]>),
}

impl Counters {
    pub fn new(lanes: usize, allow_inline: bool) -> Self {
        const SLOTS_PER_CACHE_LINE: usize = 16;
        match allow_inline.then(|| Scoreboard::new(SLOTS_PER_CACHE_LINE)).flatten() {
            Some(board) => Self::Inline { value: board.slot(0), last_repeat: board.slot(1) },
            None => Self::Plain((0..lanes).map(|_| PlainCounter::default()).collect()),
        }
    }

    pub fn get(&self, lane: usize) -> u64 {
        match self {
            Self::Inline { value, .. } => value.get(lane),
            Self::Plain(counters) => counters[lane].value.load(Relaxed),
        }
    }

    pub fn set(&self, lane: usize, to: u64) {
        match self {
            Self::Inline { value, .. } => value.set(lane, to),
            Self::Plain(counters) => counters[lane].value.store(to, Relaxed),
        }
    }

    pub fn last_repeat(&self, lane: usize) -> u64 {
        match self {
            Self::Inline { last_repeat, .. } => last_repeat.get(lane),
            Self::Plain(counters) => counters[lane].last_repeat.load(Relaxed),
        }
    }
}

/// Picks one event at random from each stretch of `period` events. Every sample then
/// weighs exactly one period, and no loop can stay in step with the sampler.
pub struct Schedule {
    period: u64,
    seed: u64,
    stretch: u64,
    due: u64,
}

impl Schedule {
    pub fn new(period: u64, lane: usize) -> Self {
        let mut schedule = Self { period, seed: (lane as u64) << 48, stretch: 0, due: 0 };
        schedule.advance();
        schedule
    }

    /// How many events come before the one to sample next.
    pub fn due(&self) -> u64 {
        self.due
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
