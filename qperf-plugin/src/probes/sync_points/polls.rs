//! The sync points at which the harness may read the console and type. They depend only on the guest's
//! instruction count and its halts, so they fall on the same instructions in every run.

use std::sync::Mutex;

use qperf_format::link::{HALT_PROGRESS, POLL_PERIOD, SyncPoint, SyncReply};

use crate::link::SyncChannel;
use crate::probes::probe::Translation;
use crate::qemu::{Callback, MainLoop, Vcpu};
use crate::sampling::Samplers;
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

    pub fn attach(&'static self, translation: &Translation) {
        for index in translation.halts() {
            translation.block.instruction(index).call(BeforeHalt(self));
        }
    }

    pub fn poll_if_due(&self) {
        let (mut state, instructions) = (lock(&self.state), self.samplers.instructions());
        if instructions >= state.due {
            state.due = (instructions + 1).next_multiple_of(POLL_PERIOD);
            self.poll(&mut state, false);
        }
    }

    /// Stops the vCPU for the harness, if the guest has printed or marked anything or the harness waits.
    fn poll(&self, state: &mut State, is_halt: bool) {
        let clock = self.samplers.clock;
        let progress = self.samplers.instructions() + state.halts * HALT_PROGRESS;
        let seen = Some((clock.console.length(), clock.marks()));
        let is_awaited =
            state.awaited.is_some_and(|it| progress >= it || is_halt || state.was_last_at_halt);
        if (seen != state.seen || is_awaited)
            && let Some(SyncReply::PollAgain(awaited)) =
                self.harness.sync(&SyncPoint::Poll { progress, is_halt })
        {
            (state.seen, state.awaited, state.was_last_at_halt) = (seen, awaited, is_halt);
        }
    }
}

struct BeforeHalt(&'static HarnessPolls);

impl Callback for BeforeHalt {
    fn run(&self, _: &Vcpu) {
        let (Self(polls), mut state) = (self, lock(&self.0.state));
        if polls.harness.is_open() {
            state.halts += 1;
            polls.poll(&mut state, true);
            polls.main_loop.await_sleep();
        }
    }
}
