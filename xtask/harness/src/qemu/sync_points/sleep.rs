//! Finds out that a halted guest is asleep, meaning that only a key can wake it. Such a guest reaches
//! no further sync point, so the harness must notice by itself that it is time to type.

use std::time::{Duration, Instant};

use crate::qemu::threads::Threads;

/// QEMU skips at once to a halted guest's next timer, and its main loop sleeps about once for each.
/// After this many sleeps, the timers that are left are taken to be ones that the guest ignores.
const IGNORED_TIMERS: u64 = 20_000;
/// How long to wait first if a host event may wake the guest, or QEMU's threads cannot be inspected.
const SILENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub enum Sleep {
    /// QEMU has nothing left to do.
    Still,
    /// QEMU goes from timer to timer as fast as the host allows, and none wakes the guest.
    Drifting,
}

/// The time since a guest was released into a halt, during which the plugin has sent nothing.
#[derive(Clone, Copy)]
pub struct Halt {
    since: Instant,
    /// How often the main loop had slept at the first check.
    first_sleeps: Option<u64>,
}

impl Halt {
    pub fn begin() -> Self {
        Self { since: Instant::now(), first_sleeps: None }
    }

    /// Checks whether the guest is asleep, and gives `None` while it may still wake by itself.
    /// `follows_host` says that the guest has a clock or a device that works in host time.
    pub fn sleep(&mut self, threads: Option<&Threads>, follows_host: bool) -> Option<Sleep> {
        if (follows_host || threads.is_none()) && self.since.elapsed() < SILENCE {
            return None;
        }
        let Some(threads) = threads.filter(|threads| !threads.are_idle()) else {
            return Some(Sleep::Still);
        };
        let sleeps = threads.main_loop_sleeps()?;
        let timers = sleeps.saturating_sub(*self.first_sleeps.get_or_insert(sleeps));
        (timers >= IGNORED_TIMERS).then_some(Sleep::Drifting)
    }
}
