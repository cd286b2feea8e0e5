//! Gives the typist its clock and carries its keys: in host time, or at the points at which a
//! deterministic guest is held.

use std::mem;
use std::time::{Duration, Instant};

use super::typist::{Pace, Typist};
use crate::qemu::{Process, Release};

/// The time between looks at the console, while a key or a wait of the typist is pending.
const TYPING_TICK: Duration = Duration::from_millis(1);
const TICK: Duration = Duration::from_millis(10);
/// The guest's progress that stands for a second of `--post-timeout`.
const PROGRESS_PER_SECOND: f64 = 1e8;
/// The same for a shell that polls its UART at the prompt, of which QEMU runs no more in a second.
const POLLING_PER_SECOND: f64 = 3e6;
/// The most progress between offers of a key for which the guest had no room.
const LONGEST_RETRY: u64 = 10_000_000;

pub enum Driver {
    Host { elapsed: Duration, last_look: Instant, is_busy: bool },
    Guest(Holds),
}

#[derive(Default)]
pub struct Holds {
    /// The progress at which a key was first refused.
    refused_since: Option<u64>,
    /// The progress at which the time after the workload is over.
    deadline: Option<u64>,
    has_ended: bool,
}

/// A moment at which the typist may act.
#[derive(Clone, Copy)]
pub struct Look {
    pub now: u64,
    pub is_halted: bool,
}

impl Driver {
    pub fn of(qemu: &Process) -> Self {
        match qemu.is_held_by_guest() {
            true => Self::Guest(Holds::default()),
            false => {
                Self::Host { elapsed: Duration::ZERO, last_look: Instant::now(), is_busy: false }
            }
        }
    }

    pub fn pace(&self, schedule: u32) -> Pace {
        match self {
            Self::Host { .. } => Pace::HOST,
            Self::Guest(_) => Pace::guest(schedule),
        }
    }

    /// How long to wait for QEMU. A hold cuts the wait short.
    pub fn tick(&self) -> Duration {
        if matches!(self, Self::Host { is_busy: true, .. }) { TYPING_TICK } else { TICK }
    }

    pub fn look(&mut self, qemu: &Process) -> Option<Look> {
        match self {
            Self::Host { elapsed, last_look, .. } => {
                let passed = mem::replace(last_look, Instant::now()).elapsed();
                // A QEMU that the host holds up must not pass for a shell without echo.
                if !qemu.has_unread_keys() {
                    *elapsed += passed;
                }
                Some(Look { now: elapsed.as_nanos() as u64, is_halted: false })
            }
            Self::Guest(_) => qemu.hold().map(|now| Look { now, is_halted: qemu.is_idle() }),
        }
    }

    /// Whether the guest has run on for `length` after a stop that was seen at `since`.
    pub fn has_passed(
        &mut self,
        length: Duration,
        since: Instant,
        now: u64,
        is_polling: bool,
    ) -> bool {
        let Self::Guest(Holds { deadline, .. }) = self else { return since.elapsed() >= length };
        let rate = if is_polling { POLLING_PER_SECOND } else { PROGRESS_PER_SECOND };
        let from_now = now.saturating_add((length.as_secs_f64() * rate) as u64);
        now >= *deadline.insert(from_now.min(deadline.unwrap_or(u64::MAX)))
    }

    pub fn forget_deadline(&mut self) {
        if let Self::Guest(holds) = self {
            holds.deadline = None;
        }
    }

    pub fn has_closed_recording(&self) -> bool {
        matches!(self, Self::Guest(Holds { has_ended: true, .. }))
    }

    /// Presses the typist's keys, and lets the guest run until the typist's next decision is `due`.
    /// With `is_last`, the guest is held no more.
    pub fn resume(
        &mut self,
        qemu: &mut Process,
        typist: &mut Typist,
        Look { now, .. }: Look,
        due: Option<u64>,
        is_last: bool,
    ) {
        match self {
            Self::Host { is_busy, .. } => {
                *is_busy = due.is_some();
                // The keys go in one piece, as a guest may not wait for the rest of a sequence.
                let mut keys = Vec::new();
                typist.press_keys(|key| {
                    keys.push(key);
                    true
                });
                qemu.type_text(&String::from_utf8_lossy(&keys));
            }
            Self::Guest(holds) => {
                let is_taken = typist.press_keys(|key| qemu.press(key));
                holds.has_ended = is_last;
                qemu.release(holds.release(now, is_taken, due));
            }
        }
    }
}

impl Holds {
    fn release(&mut self, now: u64, is_taken: bool, due: Option<u64>) -> Release {
        if self.has_ended {
            return Release::End;
        }
        // Each offer of a key costs host time, so they grow rarer while the guest reads none.
        self.refused_since = (!is_taken).then(|| self.refused_since.unwrap_or(now));
        let retry = self.refused_since.map(|since| now + LONGEST_RETRY.min(now - since));
        let deadline = self.deadline.filter(|&it| now < it && it < u64::MAX);
        let next = retry.or(due).into_iter().chain(deadline).min();
        Release::Until(next.map(|next| next.max(now + 1)))
    }
}
