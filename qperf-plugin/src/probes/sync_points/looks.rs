//! Looks: the points at which the host may read the console and type. The guest alone decides
//! them, by its instruction count and its halts.

use std::sync::Mutex;

use qperf_format::hold::{HALT_PROGRESS, Hold, LOOK_PERIOD, Reply};

use super::caller::Caller;
use crate::probes::probe::Translation;
use crate::qemu::{Callback, MainLoop, Vcpu};
use crate::sampling::Samplers;
use crate::sync::lock;

pub struct Looks {
    samplers: &'static Samplers,
    caller: &'static Caller,
    main_loop: MainLoop,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The instruction count from which the next look is due.
    due: u64,
    halts: u64,
    /// The console's length and the number of marks at the last hold.
    seen: Option<(u64, u64)>,
    /// The progress that the host is waiting for.
    awaited: Option<u64>,
    was_held_at_halt: bool,
}

impl Looks {
    pub fn new(samplers: &'static Samplers, caller: &'static Caller) -> Self {
        Self { samplers, caller, main_loop: MainLoop::find(), state: Mutex::default() }
    }

    pub fn attach(&'static self, translation: &Translation) {
        translation.halts().for_each(|index| translation.block.instruction(index).call(Halt(self)));
    }

    pub fn look_if_due(&self) {
        let (mut state, instructions) = (lock(&self.state), self.samplers.instructions());
        if instructions >= state.due {
            state.due = (instructions + 1).next_multiple_of(LOOK_PERIOD);
            self.look(&mut state, false);
        }
    }

    fn look(&self, state: &mut State, is_halt: bool) {
        let clock = self.samplers.clock;
        let progress = self.samplers.instructions() + state.halts * HALT_PROGRESS;
        let seen = Some((clock.console.length(), clock.marks()));
        let is_awaited =
            state.awaited.is_some_and(|it| progress >= it || is_halt || state.was_held_at_halt);
        if (seen != state.seen || is_awaited)
            && let Some(Reply::Until(awaited)) = self.caller.hold(&Hold::Look { progress, is_halt })
        {
            (state.seen, state.awaited, state.was_held_at_halt) = (seen, awaited, is_halt);
        }
    }
}

struct Halt(&'static Looks);

impl Callback for Halt {
    fn run(&self, _: &Vcpu) {
        let (Self(looks), mut state) = (self, lock(&self.0.state));
        if looks.caller.host.is_open() {
            state.halts += 1;
            looks.look(&mut state, true);
            looks.main_loop.await_sleep();
        }
    }
}
