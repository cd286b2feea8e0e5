//! In a run of one phase, lets the plugin rest in the others. To wake early costs only time, as the
//! analyzer leaves out what is outside the phase. It also checks that no rest reached into it.

use std::sync::Mutex;

use qperf_format::phase::Phase;
use qperf_format::recording::{Disabled, Moment};

use super::markers::Markers;
use crate::qemu::Vcpu;
use crate::sampling::Samplers;
use crate::sync::lock;

/// Makes the plugin rest, or wakes it.
pub type SetDisabled = Box<dyn Fn(&Vcpu, bool) + Send + Sync>;

pub struct Attention {
    wanted: Phase,
    samplers: &'static Samplers,
    markers: &'static Markers,
    set_disabled: SetDisabled,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_disabled: bool,
    /// The phase in which the guest was about to send the text that begins the wanted one.
    foreseen_in: Option<Phase>,
}

impl Attention {
    pub fn new(
        wanted: Phase,
        samplers: &'static Samplers,
        markers: &'static Markers,
        set_disabled: SetDisabled,
    ) -> Self {
        let attention = Self { wanted, samplers, markers, set_disabled, state: Mutex::default() };
        attention.update(Moment::default());
        attention
    }

    pub fn is_disabled(&self) -> bool {
        lock(&self.state).is_disabled
    }

    /// Called when the phase may have changed. At `before` it certainly had not.
    pub fn follow(&self, vcpu: &Vcpu, before: Moment) {
        if let Some(is_disabled) = self.update(before) {
            (self.set_disabled)(vcpu, is_disabled);
        }
    }

    /// Called before the guest sends text that the plugin would see too late. `text` gives `None`
    /// if it cannot be read.
    pub fn foresee(&self, text: impl FnOnce() -> Option<Vec<u8>>) {
        if self.is_disabled() && self.markers.may_begin(self.wanted, text) {
            lock(&self.state).foreseen_in = Some(self.markers.phase());
        }
    }

    /// Records a change, and gives the new state.
    fn update(&self, before: Moment) -> Option<bool> {
        let (mut state, phase) = (lock(&self.state), self.markers.phase());
        let is_disabled = phase != self.wanted
            && state.foreseen_in != Some(phase)
            && !(self.wanted == Phase::Workload && self.markers.may_be_in_workload());
        (std::mem::replace(&mut state.is_disabled, is_disabled) != is_disabled).then(|| {
            let moment = if is_disabled { self.samplers.clock.position() } else { before };
            self.samplers.output.append(&Disabled { begins: is_disabled, moment }.chunk());
            self.samplers.output.set_paused(is_disabled);
            is_disabled
        })
    }
}
