//! Finds each place at which a phase may start or stop: a typed command's Enter, marked functions
//! and console markers.

mod functions;
mod markers;
mod rounds;

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use qperf_format::cuts::Edge;
use qperf_format::plan::Plan;

use super::probe::{Poll, Probe, Translation};
use crate::lane::{Lanes, Marks, Timekeeper, Typing};
use crate::qemu::Vcpu;
use crate::sync::forever;
use functions::MarkedFunctions;
pub use markers::Cutter;
use markers::Markers;

/// Instructions between looks at the console, and so the most by which a marker's cut is late.
const CONSOLE_POLL_PERIOD: u64 = 900;
/// Where a marker is unlikely to matter, only one poll in this many looks, as a look is a system
/// call. That is before a command is typed, and after the workload.
const POLLS_PER_IDLE_LOOK: u32 = 16;
/// A poll also runs before each sample, which is all that the mark of Enter needs.
const SAMPLES_ONLY: u64 = 1 << 30;

pub struct Cuts {
    pub marks: &'static Marks,
    markers: &'static Markers,
    functions: MarkedFunctions,
    typing: Option<&'static Typing>,
    /// Samples hold the console's length, so only exact counts are cut at its text here.
    cuts_counts_at_text: bool,
    /// The stop function is armed by console text.
    arms_by_text: bool,
    idle_polls: AtomicU32,
}

impl Cuts {
    pub fn new(
        plan: &'static Plan,
        lanes: &'static Lanes,
        timekeeper: Option<&'static Timekeeper>,
        cutter: Option<Cutter>,
    ) -> Self {
        let cuts = &plan.cuts;
        let typing = cuts.typing.as_deref().and_then(Typing::open).map(forever);
        let markers = forever(Markers::new(cuts, lanes.clock.console, typing, cutter));
        let marks = forever(Marks::new(lanes, typing, timekeeper, |kind, cut| {
            markers.pass_mark(kind, cut)
        }));
        let is_text = |edge: &Option<Edge>| matches!(edge, Some(Edge::Text(_)));
        let starts_at_text = is_text(&cuts.start) || cuts.start.is_none() && typing.is_some();
        Self {
            marks,
            markers,
            functions: MarkedFunctions::new(plan, lanes, marks, markers, typing),
            typing,
            cuts_counts_at_text: cutter.is_some() && (starts_at_text || is_text(&cuts.stop)),
            arms_by_text: starts_at_text && matches!(cuts.stop, Some(Edge::Function(_))),
            idle_polls: 0.into(),
        }
    }

    pub fn poll(&'static self) -> Option<Poll> {
        let period = match self.cuts_counts_at_text || self.arms_by_text {
            true => CONSOLE_POLL_PERIOD,
            false => self.typing.map(|_| SAMPLES_ONLY)?,
        };
        Some(Poll { period, run: Box::new(|vcpu| self.look(vcpu)) })
    }

    fn look(&self, vcpu: &Vcpu) {
        self.marks.note_enter(vcpu);
        self.functions.allow_looks();
        if !self.cuts_counts_at_text {
            return;
        }
        let is_entered = self.typing.is_none_or(Typing::is_entered);
        let awaits_start = self.markers.awaits_start();
        let is_urgent = is_entered && (awaits_start || self.markers.awaits_stop());
        let is_turn = || self.idle_polls.fetch_add(1, Relaxed).is_multiple_of(POLLS_PER_IDLE_LOOK);
        if is_urgent || (is_entered || awaits_start) && is_turn() {
            self.markers.catch_up();
        }
    }
}

impl Probe for Cuts {
    fn attach(&'static self, translation: &Translation) {
        self.functions.attach(translation);
    }

    fn finish(&self) {
        if self.cuts_counts_at_text {
            self.markers.catch_up();
        }
    }
}
