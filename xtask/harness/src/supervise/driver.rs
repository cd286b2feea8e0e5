//! Gives the typist its clock, and carries its keys to the guest.
//!
//! An ordinary run goes by the host's time. A deterministic run goes by the guest's *progress*, which
//! is its instructions plus a fixed amount for each halt, and gets keys only while it is stopped.

use std::mem;
use std::time::{Duration, Instant};

use super::typist::{Pace, Typist};
use crate::qemu::{PollPoint, Process, Release};

/// The time between polls of the console, while a key or a wait of the typist is pending.
const TYPING_TICK: Duration = Duration::from_millis(1);
const TICK: Duration = Duration::from_millis(10);
/// The guest's progress that stands for one second of `--post-timeout`.
const PROGRESS_PER_SECOND: f64 = 1e8;
/// The same for a shell that polls its UART at the prompt, which QEMU runs far more slowly.
const POLLING_PER_SECOND: f64 = 3e6;
/// The longest backoff, in progress, before a key is retried on a UART whose receive buffer was full.
const LONGEST_BACKOFF: u64 = 10_000_000;

pub enum Driver {
    HostTime { elapsed: Duration, last_poll: Instant, is_busy: bool },
    Progress(ProgressState),
}

#[derive(Default)]
pub struct ProgressState {
    /// The progress at which the UART first refused the pending key.
    refused_since: Option<u64>,
    /// The progress at which `--post-timeout` expires.
    deadline: Option<u64>,
    has_ended: bool,
}

impl Driver {
    pub fn of(qemu: &Process) -> Self {
        if qemu.has_sync_points {
            Self::Progress(ProgressState::default())
        } else {
            Self::HostTime { elapsed: Duration::ZERO, last_poll: Instant::now(), is_busy: false }
        }
    }

    pub fn pace(&self, schedule: u32) -> Pace {
        match self {
            Self::HostTime { .. } => Pace::HOST,
            Self::Progress(_) => Pace::guest(schedule),
        }
    }

    /// How long to wait for QEMU. The wait ends early when a deterministic guest stops for a poll.
    pub fn tick(&self) -> Duration {
        if matches!(self, Self::HostTime { is_busy: true, .. }) { TYPING_TICK } else { TICK }
    }

    /// Reads the typist's clock. Gives `None` while a deterministic guest runs, as the typist must wait.
    pub fn poll(&mut self, qemu: &Process) -> Option<PollPoint> {
        match self {
            Self::HostTime { elapsed, last_poll, .. } => {
                let passed = mem::replace(last_poll, Instant::now()).elapsed();
                // The clock pauses while QEMU has unread keys, or a slow host would look like a lost echo.
                if !qemu.has_unread_keys() {
                    *elapsed += passed;
                }
                Some(PollPoint {
                    now: elapsed.as_nanos() as u64,
                    is_halt: false,
                    idles_by_halting: false,
                })
            }
            Self::Progress(_) => qemu.poll_point(),
        }
    }

    /// Leaves the time since the last poll out of the typist's clock, as the harness spent it waiting
    /// for the plugin and the guest had no keys to answer yet.
    pub fn skip_wait(&mut self) {
        if let Self::HostTime { last_poll, .. } = self {
            *last_poll = Instant::now();
        }
    }

    /// Whether the guest has run on for `length` after the workload's stop, which was seen at `since`.
    pub fn has_passed(
        &mut self,
        length: Duration,
        since: Instant,
        now: u64,
        is_polling: bool,
    ) -> bool {
        let Self::Progress(state) = self else { return since.elapsed() >= length };
        let rate = if is_polling { POLLING_PER_SECOND } else { PROGRESS_PER_SECOND };
        let from_now = now.saturating_add((length.as_secs_f64() * rate) as u64);
        now >= *state.deadline.insert(from_now.min(state.deadline.unwrap_or(u64::MAX)))
    }

    pub fn forget_deadline(&mut self) {
        if let Self::Progress(state) = self {
            state.deadline = None;
        }
    }

    pub fn has_closed_recording(&self) -> bool {
        matches!(self, Self::Progress(ProgressState { has_ended: true, .. }))
    }

    /// Presses the typist's keys, and lets the guest run until the typist's next decision is `due`.
    /// With `is_last`, a deterministic run's recording ends here.
    pub fn resume(
        &mut self,
        qemu: &mut Process,
        typist: &mut Typist,
        now: u64,
        due: Option<u64>,
        is_last: bool,
    ) {
        match self {
            Self::HostTime { is_busy, .. } => {
                *is_busy = due.is_some();
                // The keys go in one piece, as a guest may not wait for the rest of a sequence.
                let mut keys = Vec::new();
                typist.press_keys(|key| {
                    keys.push(key);
                    true
                });
                qemu.type_text(&String::from_utf8_lossy(&keys));
            }
            Self::Progress(state) => {
                let is_taken = typist.press_keys(|key| qemu.press(key));
                state.has_ended = is_last;
                qemu.release(state.release(now, is_taken, due));
            }
        }
    }
}

impl ProgressState {
    /// Chooses the progress at which the guest is to stop for the next poll.
    fn release(&mut self, now: u64, is_taken: bool, due: Option<u64>) -> Release {
        if self.has_ended {
            return Release::End;
        }
        // Each retry of a key costs host time, so back off exponentially while the guest reads none.
        self.refused_since = (!is_taken).then(|| self.refused_since.unwrap_or(now));
        let retry = self.refused_since.map(|since| now + LONGEST_BACKOFF.min(now - since));
        let deadline = self.deadline.filter(|&it| now < it && it < u64::MAX);
        let next = retry.or(due).into_iter().chain(deadline).min();
        Release::Until(next.map(|next| next.max(now + 1)))
    }
}
