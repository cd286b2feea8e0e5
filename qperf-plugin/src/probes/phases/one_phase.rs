//! Carries out `--only PHASE`: disables instrumentation while the guest cannot be in that phase, which
//! is boot, the workload, or what follows the workload.
//!
//! Enabling instrumentation early costs only time, as the analyzer drops what is outside the phase.
//! Enabling it late would lose samples. So every change is recorded, and the analyzer rejects a run
//! in which a disabled interval overlaps the phase.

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

    /// Enables or disables instrumentation to suit the phases that the guest may now be in. If this
    /// enables it, the disabled interval is recorded as ending at `before`.
    pub fn update(&self, vcpu: &Vcpu, before: Moment) {
        if let Some(is_disabled) = self.record_change(before) {
            (self.set_disabled)(vcpu, is_disabled);
        }
    }

    /// Keeps instrumentation enabled if `text`, which the guest is about to print, may begin the
    /// wanted phase. The text is checked in advance, as QEMU has no callback after some instructions
    /// that print, such as x86's `out` or a semihosting call.
    pub fn before_text(&self, text: impl FnOnce() -> Option<Vec<u8>>) {
        if self.tracker.may_begin(self.wanted, text) {
            lock(&self.state).foreseen_in = Some(self.tracker.possible_phases());
        }
    }

    /// If instrumentation is to change, records that and gives whether it is to be disabled.
    fn record_change(&self, before: Moment) -> Option<bool> {
        let (mut state, possible) = (lock(&self.state), self.tracker.possible_phases());
        // If a block can go on after it has sent a marker, its rest must already be instrumented.
        let may_begin_in_block = !self.samplers.guest.devices_end_blocks
            && possible[..self.wanted as usize].contains(&true);
        let is_disabled = !possible[self.wanted as usize]
            && !may_begin_in_block
            && state.foreseen_in != Some(possible);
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
