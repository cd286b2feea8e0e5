//! Chooses when to press the workload's Enter. In a guest that halts, it is pressed at a halt that
//! follows several others with no key, no output and little work. Only a timer can have woken the guest
//! in between, so the workload starts at the same offset from a timer interrupt in every build, and
//! what is left of the boot on another vCPU has ended.

use super::pace::{Pace, Times};

/// How many halts show that the guest is idle. It is enough for each of a few vCPUs to have halted.
const SILENT_HALTS: u32 = 6;

/// Waits for the guest to be idle, then for [`Pace::enter_delay`], and then for an idle guest again.
pub struct EnterTiming {
    /// When the command was complete, or else when the delay began.
    since: u64,
    is_delaying: bool,
    /// The guest was still at work when the wait for it ended.
    pub stayed_busy: bool,
}

impl EnterTiming {
    pub fn new(now: u64) -> Self {
        Self { since: now, is_delaying: false, stayed_busy: false }
    }

    /// The time at which to decide again, or `None` if Enter is due.
    pub fn wait_until(&mut self, times: Times, pace: &Pace) -> Option<u64> {
        let is_idle = !times.has_halted || times.is_halted && times.silent_halts >= SILENT_HALTS;
        let can_get_quiet = pace.busy_timeout > 0 && (times.has_halted || times.idles_by_halting);
        let is_busy = can_get_quiet && times.is_busy(SILENT_HALTS) && !self.stayed_busy;
        if is_busy && times.now < self.since + pace.busy_timeout
            || !is_idle && times.now < self.since + pace.echo_timeout
        {
            return Some(times.now);
        }
        self.stayed_busy |= is_busy;
        if !self.is_delaying {
            (self.since, self.is_delaying) = (times.now, true);
        }
        let due = self.since + pace.enter_delay;
        // A halted guest with no timer makes no progress, so its clock is moved to the awaited time.
        (times.now < due).then_some(if times.is_halted { due } else { times.now })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_that_is_known_to_halt_is_awaited_only_where_halts_can_be_seen() {
        let waits = |idles_by_halting, pace: Pace| {
            let mut enter = EnterTiming::new(0);
            (enter.wait_until(Times::new(idles_by_halting), &pace).is_some(), enter.stayed_busy)
        };
        assert_eq!(waits(true, Pace::guest(0)), (true, false));
        assert_eq!(waits(false, Pace::guest(0)), (false, false));
        assert_eq!(waits(true, Pace::HOST), (false, false));
    }
}
