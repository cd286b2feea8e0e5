//! Carries out `--only PHASE`: disables instrumentation while the guest cannot be in that phase.
//!
//! To enable it early costs only time, because the analyzer leaves out what is outside the phase. To
//! enable it late would lose a part of the phase. So every change is recorded, and the analyzer refuses
//! a run in which a disabled time reaches into the phase.

use std::sync::Mutex;

use qperf_format::phase::Phase;
use qperf_format::recording::{Disabled, Moment};

use super::tracker::PhaseTracker;
use crate::qemu::Vcpu;
use crate::sampling::Samplers;
use crate::sync::lock;

/// Disables instrumentation, or enables it again.
pub type SetDisabled = Box<dyn Fn(&Vcpu, bool) + Send + Sync>;

pub struct OnePhase {
    wanted: Phase,
    samplers: &'static Samplers,
    tracker: &'static PhaseTracker,
    set_disabled: SetDisabled,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_disabled: bool,
    /// The phases that were possible when the guest was about to print the text that begins the wanted
    /// one. Instrumentation stays enabled until they change.
    foreseen_in: Option<[bool; 3]>,
}

impl OnePhase {
    pub fn new(
        wanted: Phase,
        samplers: &'static Samplers,
        tracker: &'static PhaseTracker,
        set_disabled: SetDisabled,
    ) -> Self {
        let one_phase = Self { wanted, samplers, tracker, set_disabled, state: Mutex::default() };
        one_phase.record_change(Moment::default());
        one_phase
    }

    pub fn is_disabled(&self) -> bool {
        lock(&self.state).is_disabled
    }

    /// Called when the phase may have changed. At the moment `before`, it had certainly not.
    pub fn follow(&self, vcpu: &Vcpu, before: Moment) {
        if let Some(is_disabled) = self.record_change(before) {
            (self.set_disabled)(vcpu, is_disabled);
        }
    }

    /// Called before the guest sends text with an instruction after which QEMU has no callback, since
    /// the plugin would see that text too late. `text` gives `None` if the text cannot be read.
    pub fn foresee(&self, text: impl FnOnce() -> Option<Vec<u8>>) {
        if self.tracker.may_begin(self.wanted, text) {
            lock(&self.state).foreseen_in = Some(self.tracker.possible_phases());
        }
    }

    /// If instrumentation is to change, records that and gives whether it is to be disabled.
    fn record_change(&self, before: Moment) -> Option<bool> {
        let (mut state, possible) = (lock(&self.state), self.tracker.possible_phases());
        let is_disabled = !possible[self.wanted as usize] && state.foreseen_in != Some(possible);
        if state.is_disabled == is_disabled {
            return None;
        }
        state.is_disabled = is_disabled;
        let moment = if is_disabled { self.samplers.clock.position() } else { before };
        self.samplers.output.append(&Disabled { begins: is_disabled, moment }.chunk());
        self.samplers.output.set_paused(is_disabled);
        Some(is_disabled)
    }
}
