//! Stops the vCPU so that the harness can read the console and type. These stops depend only on the
//! guest's instruction count and its halts, so they fall on the same instructions in every run.

use std::sync::Mutex;

use qperf_format::link::{HALT_PROGRESS, POLL_PERIOD, SyncPoint, SyncReply};

use crate::link::SyncChannel;
use crate::qemu::MainLoop;
use crate::sampling::{Sampler, Samplers};
use crate::sync::lock;

pub struct HarnessPolls {
    samplers: &'static Samplers,
    harness: &'static SyncChannel,
    main_loop: MainLoop,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The instruction count from which the next poll is due.
    due: u64,
    halts: u64,
    /// The console's length and the number of marks, when the harness last polled.
    seen: Option<(u64, u64)>,
    /// The progress that the harness is waiting for. Progress is instructions plus a fixed amount for
    /// each halt.
    awaited: Option<u64>,
    was_last_at_halt: bool,
}

impl HarnessPolls {
    pub fn new(samplers: &'static Samplers, harness: &'static SyncChannel) -> Self {
        Self { samplers, harness, main_loop: MainLoop::find(), state: Mutex::default() }
    }

    pub fn before_halt(&self) {
        let mut state = lock(&self.state);
        if self.harness.is_open() {
            state.halts += 1;
            self.poll(&mut state, true);
            self.main_loop.await_sleep();
        }
    }

    pub fn poll_if_due(&self) {
        let (mut state, instructions) =
            (lock(&self.state), self.samplers.sum(Sampler::instructions));
        if instructions >= state.due {
            state.due = (instructions + 1).next_multiple_of(POLL_PERIOD);
            self.poll(&mut state, false);
        }
    }

    /// Stops the vCPU if there is new console text or a new mark, or if the harness asked for it.
    fn poll(&self, state: &mut State, is_halt: bool) {
        let clock = self.samplers.clock;
        let progress = self.samplers.sum(Sampler::instructions) + state.halts * HALT_PROGRESS;
        let seen = Some((clock.console.length(), clock.marks()));
        let is_awaited =
            state.awaited.is_some_and(|it| progress >= it || is_halt || state.was_last_at_halt);
        if (seen != state.seen || is_awaited)
            && let Some(SyncReply::PollAgain(awaited)) =
                self.harness.sync(&SyncPoint::Poll { progress, halts: state.halts, is_halt })
        {
            (state.seen, state.awaited, state.was_last_at_halt) = (seen, awaited, is_halt);
        }
    }
}
