//! In a run of one phase, lets the plugin rest in the others. To wake early costs only time, as the
//! analyzer leaves out what is outside the phase. It also checks that no rest reached into it.

use std::sync::Mutex;

use qperf_format::phase::Phase;
use qperf_format::recording::{Moment, Rest};

use super::markers::Markers;
use crate::lane::Lanes;
use crate::qemu::Vcpu;
use crate::sync::lock;

/// Makes the plugin rest, or wakes it.
pub type SetResting = Box<dyn Fn(&Vcpu, bool) + Send + Sync>;

pub struct Attention {
    wanted: Phase,
    lanes: &'static Lanes,
    markers: &'static Markers,
    set_resting: SetResting,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_resting: bool,
    /// The phase in which the guest was about to send the text that begins the wanted one.
    foreseen_in: Option<Phase>,
}

impl Attention {
    pub fn new(
        wanted: Phase,
        lanes: &'static Lanes,
        markers: &'static Markers,
        set_resting: SetResting,
    ) -> Self {
        let attention = Self { wanted, lanes, markers, set_resting, state: Mutex::default() };
        attention.update(Moment::default());
        attention
    }

    pub fn is_resting(&self) -> bool {
        lock(&self.state).is_resting
    }

    /// Called when the phase may have changed. At `before` it certainly had not.
    pub fn follow(&self, vcpu: &Vcpu, before: Moment) {
        if let Some(is_resting) = self.update(before) {
            (self.set_resting)(vcpu, is_resting);
        }
    }

    /// Called before the guest sends text that the plugin would see too late. `text` gives `None`
    /// if it cannot be read.
    pub fn foresee(&self, text: impl FnOnce() -> Option<Vec<u8>>) {
        if self.is_resting() && self.markers.may_begin(self.wanted, text) {
            lock(&self.state).foreseen_in = Some(self.markers.phase());
        }
    }

    /// Records a change, and gives the new state.
    fn update(&self, before: Moment) -> Option<bool> {
        let (mut state, phase) = (lock(&self.state), self.markers.phase());
        let is_resting = phase != self.wanted
            && state.foreseen_in != Some(phase)
            && !(self.wanted == Phase::Workload && self.markers.may_be_in_workload());
        (std::mem::replace(&mut state.is_resting, is_resting) != is_resting).then(|| {
            let moment = if is_resting { self.lanes.clock.position() } else { before };
            self.lanes.output.append(&Rest { begins: is_resting, moment }.chunk());
            self.lanes.output.set_paused(is_resting);
            is_resting
        })
    }
}
