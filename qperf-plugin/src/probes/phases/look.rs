//! The moments at which the console is looked at, and what follows from each look.

use std::time::Duration;

use qperf_format::recording::Moment;

use super::attention::Attention;
use super::markers::{Markers, Sender};
use crate::qemu::Vcpu;
use crate::sampling::{Marks, Samplers};

/// The most instructions by which a cut is late, unless it is at the marker's sender.
pub const LATEST_LOOK: u64 = 900;

/// Another vCPU may see a marker just before its sender does. So little of a phase is not missed.
const NEGLIGIBLE: Duration = Duration::from_millis(1);

pub struct Lookout {
    pub samplers: &'static Samplers,
    pub marks: &'static Marks,
    pub markers: &'static Markers,
    pub attention: Option<&'static Attention>,
}

impl Lookout {
    /// Says whether the console has grown.
    pub fn look(&self, vcpu: &Vcpu, sender: Sender) -> bool {
        self.marks.note_enter(vcpu);
        let grown = self.markers.catch_up(sender);
        if let Some(attention) = self.attention {
            // With holds the polls go on, and bound how late any look is.
            let is_in_time = grown.is_from_sender
                || grown.since_last_look < NEGLIGIBLE
                || self.samplers.host.is_some();
            let console = if is_in_time { grown.lengths.start } else { grown.lengths.end };
            let marks = self.samplers.clock.marks();
            attention.follow(vcpu, Moment { console, marks, ..Moment::default() });
        }
        !grown.lengths.is_empty()
    }

    pub fn after_store(&self, vcpu: &Vcpu, sender: Sender) {
        // Some UARTs send from a timer, a moment after the store.
        if !self.look(vcpu, sender) && self.has_polls() {
            self.samplers.with(vcpu, |sampler| sampler.add_alarm(LATEST_LOOK));
        }
    }

    /// Called before an instruction that may send this text, and after which QEMU has no callback.
    pub fn before_call(&self, vcpu: &Vcpu, text: impl FnOnce() -> Option<Vec<u8>>) {
        // Without polls, this is the first chance to see what the last such instruction sent.
        if !self.has_polls() {
            self.look(vcpu, Sender::Unknown);
        }
        self.marks.note_enter(vcpu);
        if let Some(attention) = self.attention.filter(|it| it.is_disabled()) {
            attention.foresee(text);
            attention.follow(vcpu, self.samplers.clock.position());
        }
        if self.has_polls() {
            self.markers.expect_text();
            self.samplers.with(vcpu, |sampler| sampler.add_alarm(0));
        }
    }

    fn has_polls(&self) -> bool {
        let Samplers { clock, host, .. } = self.samplers;
        clock.counts_instructions
            && (host.is_some() || !self.attention.is_some_and(Attention::is_disabled))
    }
}
