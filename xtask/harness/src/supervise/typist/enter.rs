//! Chooses the moment of the workload's Enter. In a guest that halts, that is a halt which follows
//! several others in silence. A timer then woke the guest last, so the workload begins at the same
//! point of the tick in every build.

use super::pace::Pace;

/// Enough for each of a few vCPUs to have gone back to sleep after the last key.
const SILENT_HALTS: u32 = 6;

#[derive(Default)]
pub struct Halts {
    /// Whether the guest has halted since the command's first key.
    pub any: bool,
    /// How often it has halted since the last key or output.
    silent: u32,
    is_halted: bool,
}

impl Halts {
    pub fn look(&mut self, is_halted: bool) {
        self.any |= is_halted;
        self.silent = self.silent.saturating_add(is_halted.into());
        self.is_halted = is_halted;
    }

    pub fn break_silence(&mut self) {
        self.silent = 0;
    }

    fn is_at_rest(&self) -> bool {
        !self.any || self.is_halted && self.silent >= SILENT_HALTS
    }
}

pub struct EnterTiming {
    /// When the present wait began.
    since: u64,
    /// The guest has come to rest once, and the schedule's delay is running.
    is_delaying: bool,
}

impl EnterTiming {
    pub fn new(now: u64) -> Self {
        Self { since: now, is_delaying: false }
    }

    pub fn is_due(&mut self, halts: &Halts, now: u64, pace: &Pace) -> bool {
        if !halts.is_at_rest() && now < self.since + pace.patience {
            return false;
        }
        if !self.is_delaying {
            *self = Self { since: now, is_delaying: true };
        }
        now >= self.since + pace.enter_delay
    }
}
