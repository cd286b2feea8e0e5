//! Marks the one entry of a function that starts the workload, and the one that stops it. Any
//! other entry costs a few loads, so that the function may be a hot one.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use qperf_format::cuts::Edge;
use qperf_format::plan::Plan;
use qperf_format::recording::MarkKind;
use qperf_format::settings::MarkedFunction;

use super::markers::{Markers, Sender};
use super::rounds::Rounds;
use crate::probes::probe::{Probe, Translation};
use crate::qemu::{Callback, Vcpu};
use crate::sampling::{Marks, Samplers, Typing};

/// How often between two polls an entry of the stop function may look for the start in the console.
const LOOKS_PER_POLL: u32 = 2;

pub struct MarkedFunctions {
    functions: &'static [MarkedFunction],
    marks: &'static Marks,
    markers: &'static Markers,
    typing: Option<&'static Typing>,
    start: Option<Watch>,
    stop: Option<Watch>,
    /// The stop function also starts the workload.
    has_one_function: bool,
    looks_left: AtomicU32,
}

struct Watch {
    rounds: Rounds,
    is_done: AtomicBool,
}

impl MarkedFunctions {
    pub fn new(
        plan: &'static Plan,
        samplers: &'static Samplers,
        marks: &'static Marks,
        markers: &'static Markers,
        typing: Option<&'static Typing>,
    ) -> Self {
        let watch = |edge: &'static Option<Edge>| match edge {
            Some(Edge::Function(back_jumps)) => {
                Some(Watch { rounds: Rounds::new(samplers, back_jumps), is_done: false.into() })
            }
            _ => None,
        };
        let functions = &plan.settings.marked_functions;
        let (start, stop) = (watch(&plan.cuts.start), watch(&plan.cuts.stop));
        let has_one_function = start.is_some() && !functions.iter().any(|function| function.once);
        // A run that counts no instructions has no polls, and then every entry must look.
        let looks_left = u32::MAX.into();
        Self { functions, marks, markers, typing, start, stop, has_one_function, looks_left }
    }

    pub fn allow_looks(&self) {
        self.looks_left.store(LOOKS_PER_POLL, Relaxed);
    }

    /// The watch that follows a function's loops, unless it has nothing left to mark.
    fn watch(&self, is_only_start: bool) -> Option<&Watch> {
        let watch = if is_only_start { &self.start } else { &self.stop };
        watch.as_ref().filter(|watch| !watch.is_done.load(Relaxed))
    }

    /// The watch for which an entry of this function is the awaited one.
    fn armed(&self, function: &MarkedFunction) -> Option<&Watch> {
        if function.once || self.has_one_function && !self.markers.has_started() {
            return self.start.as_ref().filter(|_| self.typing.is_none_or(Typing::is_entered));
        }
        let looks_left = self.looks_left.load(Relaxed);
        if looks_left > 0 && self.markers.awaits_start() {
            self.looks_left.store(looks_left - u32::from(looks_left < u32::MAX), Relaxed);
            self.markers.catch_up(Sender::Unknown);
        }
        let is_armed = self.markers.has_started() && !self.typing.is_some_and(Typing::is_under_way);
        self.stop.as_ref().filter(|_| is_armed)
    }
}

impl Probe for MarkedFunctions {
    fn attach(&'static self, translation: &Translation) {
        let Translation { block, marked, .. } = translation;
        let watches = || {
            let start = self.watch(true).filter(|_| !self.has_one_function);
            start.into_iter().chain(self.watch(false))
        };
        // One instruction can have several of these three roles, so their order matters.
        watches().for_each(|watch| watch.rounds.attach_to_exits(translation));
        for &(index, function) in marked {
            let function = &self.functions[function];
            if self.watch(function.once).is_some() {
                block.instruction(index).call(OnEntry { probe: self, function });
            }
        }
        watches().for_each(|watch| watch.rounds.attach_to_jumps(translation));
    }
}

struct OnEntry {
    probe: &'static MarkedFunctions,
    function: &'static MarkedFunction,
}

impl Callback for OnEntry {
    fn run(&self, vcpu: &Vcpu) {
        let Self { probe, function } = *self;
        if probe.watch(function.once).is_none_or(|watch| watch.rounds.completes_one(vcpu)) {
            return;
        }
        // The entry may be the command's first act at a shell without echo.
        probe.marks.note_enter(vcpu);
        if probe.armed(function).is_some_and(|watch| !watch.is_done.swap(true, Relaxed)) {
            probe.marks.record(vcpu, MarkKind::Function, function.name.clone());
        }
    }
}
