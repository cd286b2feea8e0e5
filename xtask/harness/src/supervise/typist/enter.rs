//! Chooses when to press the workload's Enter. In a guest that halts, it is pressed at a halt that
//! follows several others with no key or output. Only a timer can have woken the guest in between, so
//! the workload starts at the same offset from a timer interrupt in every build.

use super::pace::{Pace, Times};

/// How many halts show that the guest is idle. It is enough for each of a few vCPUs to have halted.
const SILENT_HALTS: u32 = 6;

/// Waits for the guest to be idle, then for [`Pace::enter_delay`], and then for an idle guest again.
pub struct EnterTiming {
    /// When the command was complete, or else when the delay began.
    since: u64,
    is_delaying: bool,
}

impl EnterTiming {
    pub fn new(now: u64) -> Self {
        Self { since: now, is_delaying: false }
    }

    /// The time at which to decide again, or `None` if Enter is due.
    pub fn wait_until(&mut self, times: Times, pace: &Pace) -> Option<u64> {
        let is_idle = !times.has_halted || times.is_halted && times.silent_halts >= SILENT_HALTS;
        if !is_idle && times.now < self.since + pace.echo_timeout {
            return Some(times.now);
        }
        if !self.is_delaying {
            *self = Self { since: times.now, is_delaying: true };
        }
        let due = self.since + pace.enter_delay;
        // A halted guest with no timer makes no progress, so its clock is moved to the awaited time.
        (times.now < due).then_some(if times.is_halted { due } else { times.now })
    }
}
