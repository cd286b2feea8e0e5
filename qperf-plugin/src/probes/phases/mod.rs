//! Finds each place at which a phase may start or stop: a typed command's Enter, marked functions
//! and console markers.

mod attention;
mod functions;
mod look;
mod markers;
mod progress;
mod rounds;
mod senders;

use qperf_format::cuts::Edge;
use qperf_format::plan::Plan;
use qperf_format::recording::{Moment, SplitPoint};

use super::probe::{Poll, Probe, Translation};
use crate::qemu::{Block, Vcpu};
use crate::sampling::{Marks, Samplers, Timekeeper, Typing};
use crate::sync::forever;
use attention::Attention;
pub use attention::SetDisabled;
use functions::MarkedFunctions;
use look::{LATEST_LOOK, Lookout};
pub use markers::Cutter;
use markers::{Markers, Sender};
use senders::Senders;

/// Instructions between looks for text that no instruction was seen to send, as when another of
/// QEMU's threads writes the console.
const STRAY_TEXT_PERIOD: u64 = 20_000;
/// A poll also runs before each sample, which is all that the mark of Enter needs.
const SAMPLES_ONLY: u64 = 1 << 30;

pub struct Cuts {
    pub marks: &'static Marks,
    lookout: &'static Lookout,
    functions: MarkedFunctions,
    is_typed: bool,
    /// Samples hold the console's length, so its text matters here only to exact counts and rests.
    follows_text: bool,
    /// The stop function is armed by console text.
    arms_by_text: bool,
}

impl Cuts {
    pub fn new(
        plan: &'static Plan,
        samplers: &'static Samplers,
        timekeeper: Option<&'static Timekeeper>,
        cutter: Option<Cutter>,
        set_disabled: SetDisabled,
    ) -> Self {
        let cuts = &plan.cuts;
        let typing = cuts.typing.as_deref().and_then(Typing::open).map(forever);
        let markers = forever(Markers::new(cuts, samplers.clock.console, typing, cutter));
        let attention = plan
            .settings
            .only
            .map(|it| forever(Attention::new(it, samplers, markers, set_disabled)));
        let on_cut = move |vcpu: &Vcpu, kind, moment: Moment| {
            markers.pass_mark(kind, SplitPoint::Mark(moment.marks));
            attention.inspect(|attention| attention.follow(vcpu, moment));
        };
        let marks = forever(Marks::new(samplers, typing, timekeeper, on_cut));
        let is_text = |edge: &Option<Edge>| matches!(edge, Some(Edge::Text(_)));
        let starts_at_text = is_text(&cuts.start) || cuts.start.is_none() && typing.is_some();
        Self {
            marks,
            lookout: forever(Lookout { samplers, marks, markers, attention }),
            functions: MarkedFunctions::new(plan, samplers, marks, markers, typing),
            is_typed: typing.is_some(),
            follows_text: (cutter.is_some() || attention.is_some())
                && (starts_at_text || is_text(&cuts.stop)),
            arms_by_text: starts_at_text && matches!(cuts.stop, Some(Edge::Function(_))),
        }
    }

    pub fn starts_disabled(&self) -> bool {
        self.lookout.attention.is_some_and(Attention::is_disabled)
    }

    /// The probe on the instructions that reach the console, if the run needs it.
    pub fn senders(&self) -> Option<&'static dyn Probe> {
        (self.follows_text && Block::ends_at_devices()).then(|| forever(Senders(self.lookout)) as _)
    }

    pub fn poll(&'static self) -> Option<Poll> {
        let period = match self.follows_text {
            _ if self.arms_by_text => LATEST_LOOK,
            true if Block::ends_at_devices() => STRAY_TEXT_PERIOD,
            true => LATEST_LOOK,
            false => self.is_typed.then_some(SAMPLES_ONLY)?,
        };
        Some(Poll { period, run: Box::new(|vcpu| self.look(vcpu)) })
    }

    fn look(&self, vcpu: &Vcpu) {
        self.functions.allow_looks();
        match self.follows_text {
            true => _ = self.lookout.look(vcpu, Sender::Unknown),
            false => self.marks.note_enter(vcpu),
        }
    }
}

impl Probe for Cuts {
    fn attach(&'static self, translation: &Translation) {
        self.functions.attach(translation);
    }

    fn stays_while_disabled(&self) -> bool {
        true
    }

    fn finish(&self) {
        if self.follows_text {
            self.lookout.markers.catch_up(Sender::Unknown);
        }
    }
}
