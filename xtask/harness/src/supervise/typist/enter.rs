//! Chooses the moment of the workload's Enter. In a guest that halts, that is a halt which follows
//! several others with no key or output. A timer then woke the guest last, so the workload begins at
//! the same point of the timer's tick in every build.

use super::pace::{Pace, Times};

/// After this many halts, each of a few vCPUs has gone back to sleep since the last key.
const SILENT_HALTS: u32 = 6;

/// Waits for the guest to be idle, then for the schedule's delay, and then for an idle guest again.
pub struct EnterTiming {
    /// When the command was complete, or else when the delay began.
    since: u64,
    is_delaying: bool,
}

impl EnterTiming {
    pub fn new(now: u64) -> Self {
        Self { since: now, is_delaying: false }
    }

    pub fn is_due(&mut self, times: Times, pace: &Pace) -> bool {
        let is_idle = !times.has_halted || times.is_halted && times.silent_halts >= SILENT_HALTS;
        if !is_idle && times.now < self.since + pace.patience {
            return false;
        }
        if !self.is_delaying {
            *self = Self { since: times.now, is_delaying: true };
        }
        times.now >= self.since + pace.enter_delay
    }
}
