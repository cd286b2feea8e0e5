//! Records a *mark*, a possible phase boundary, at the one call of the `--start-at` function that
//! starts the workload and at the one call of the `--stop-at` function that stops it. Any other
//! call costs a few loads, so these may be hot functions.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use qperf_format::plan::Plan;
use qperf_format::recording::MarkKind;
use qperf_format::settings::MarkedFunction;
use qperf_format::window::{Trigger, WindowSpec};

use super::back_jumps::BackJumps;
use super::tracker::{LastAction, PhaseTracker};
use crate::probes::probe::{Probe, Translation};
use crate::qemu::Vcpu;
use crate::sampling::{Marks, Samplers, Typing};

/// Each call of the stop function polls the console, in case the text that starts the workload has
/// just come. A poll is a system call, so only this many are made between two periodic polls.
const POLLS_PER_PERIOD: u32 = 2;
const UNLIMITED: u32 = u32::MAX;

pub struct MarkedFunctions {
    functions: &'static [MarkedFunction],
    spec: &'static WindowSpec,
    marks: &'static Marks,
    tracker: &'static PhaseTracker,
    typing: &'static Typing,
    start: Option<AwaitedEntry>,
    stop: Option<AwaitedEntry>,
    /// Whether one function both starts and stops the workload. The plan then lists it as the stop.
    has_one_function: bool,
    polls_left: AtomicU32,
}

/// The entry of a function that is to start the workload, or the one that is to stop it.
struct AwaitedEntry {
    back_jumps: BackJumps,
    /// How many more entries it takes. At zero, the mark is recorded.
    entries_left: AtomicU64,
}

impl MarkedFunctions {
    pub fn new(
        plan: &'static Plan,
        samplers: &'static Samplers,
        marks: &'static Marks,
        tracker: &'static PhaseTracker,
        typing: &'static Typing,
    ) -> Self {
        let awaited = |trigger: &Option<Trigger>, jumps, entries: u64| {
            matches!(trigger, Some(Trigger::Function(_))).then(|| AwaitedEntry {
                back_jumps: BackJumps::new(samplers, jumps),
                entries_left: entries.into(),
            })
        };
        let spec = &plan.window;
        let start = awaited(&spec.start, &plan.start_back_jumps, 1);
        Self {
            functions: &plan.settings.marked_functions,
            has_one_function: start.is_some() && spec.start == spec.stop,
            start,
            stop: awaited(&spec.stop, &plan.stop_back_jumps, spec.stop_count.unwrap_or(1)),
            // A run that counts no instructions has no periodic polls, and then every entry must poll.
            polls_left: UNLIMITED.into(),
            spec,
            marks,
            tracker,
            typing,
        }
    }

    /// Called at each periodic poll.
    pub fn allow_polls(&self) {
        self.polls_left.store(POLLS_PER_PERIOD, Relaxed);
    }

    fn on_entry(&self, function: &MarkedFunction, vcpu: &Vcpu) {
        if self.unmarked(function.once).is_none_or(|entry| entry.back_jumps.take_pending(vcpu)) {
            return;
        }
        // At a shell without echo, this call may be the first sign that Enter was pressed.
        self.marks.check_for_enter(vcpu);
        let count_down = |it: &AwaitedEntry| {
            it.entries_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1))
        };
        if self.due(function).map(count_down) == Some(Ok(1)) {
            self.marks.record(vcpu, MarkKind::Function, function.name.clone());
        }
    }

    /// The awaited entry of the start or the stop function, unless its mark is already recorded.
    fn unmarked(&self, is_start: bool) -> Option<&AwaitedEntry> {
        let entry = if is_start { &self.start } else { &self.stop };
        entry.as_ref().filter(|entry| entry.entries_left.load(Relaxed) > 0)
    }

    /// Which awaited entry, if any, a call of this function would be at present.
    fn due(&self, function: &MarkedFunction) -> Option<&AwaitedEntry> {
        if function.once || self.has_one_function && self.tracker.awaits_start() {
            let may_start = self.spec.typing.is_none() || self.typing.is_entered();
            return if may_start { self.start.as_ref() } else { None };
        }
        let polls_left = self.polls_left.load(Relaxed);
        if polls_left > 0 && self.tracker.awaits_start() && self.may_text_start() {
            self.polls_left.store(polls_left - u32::from(polls_left != UNLIMITED), Relaxed);
            self.tracker.poll(LastAction::Unknown);
        }
        let may_stop = !self.tracker.awaits_start() && !self.typing.is_under_way();
        if may_stop { self.stop.as_ref() } else { None }
    }

    /// Whether console text could start the workload now, which makes a poll worth its cost.
    fn may_text_start(&self) -> bool {
        match self.spec.start {
            Some(Trigger::Marker(_)) => !self.typing.is_under_way(),
            Some(_) => false,
            None => self.typing.is_entered(),
        }
    }
}

impl Probe for MarkedFunctions {
    fn attach(&'static self, translation: &Translation) {
        let start = if self.has_one_function { None } else { self.unmarked(true) };
        let entries = || start.into_iter().chain(self.unmarked(false));
        // One instruction can follow a back jump, be the entry and be a back jump, in that order.
        entries().for_each(|entry| entry.back_jumps.attach_to_fall_throughs(translation));
        for &(index, function) in &translation.marked {
            let function = &self.functions[function];
            if self.unmarked(function.once).is_some() {
                let on_entry = move |vcpu: &Vcpu| self.on_entry(function, vcpu);
                translation.block.instruction(index).call(on_entry);
            }
        }
        entries().for_each(|entry| entry.back_jumps.attach_to_jumps(translation));
    }
}
