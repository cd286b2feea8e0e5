//! Watches for everything at which a phase may start or stop: a typed command's Enter, the
//! functions of `--start-at` and `--stop-at`, the time of `--stop-after`, and *markers*, which are
//! console texts that the user has named. It also watches for the functions and lines of benchmarks.

mod back_jumps;
mod bench_functions;
mod console_watch;
mod functions;
mod one_phase;
mod senders;
mod stop_after;
mod tracker;

use std::sync::{Arc, Mutex};

use qperf_format::plan::Plan;
use qperf_format::recording::Mark;
use qperf_format::window::Trigger;

use super::probe::{Poll, Probe, Translation};
use crate::qemu::Vcpu;
use crate::sampling::{Marks, Samplers, Timekeeper, Typing};
use crate::sync::forever;
use bench_functions::BenchFunctions;
use console_watch::{ConsoleWatch, MAX_POLL_DELAY};
use functions::MarkedFunctions;
use one_phase::OnePhase;
pub use one_phase::SetDisabled;
use senders::Senders;
use stop_after::StopAfter;
pub use tracker::SplitCounts;
use tracker::{LastAction, PhaseTracker};

/// The instructions between polls for text that no instruction was seen to send, as when another of
/// QEMU's threads writes the console.
const STRAY_TEXT_PERIOD: u64 = 20_000;
/// A period that adds almost no polls. A poll also runs before each sample, which is often enough
/// to notice Enter.
const SAMPLES_ONLY: u64 = 1 << 30;

pub struct Phases {
    pub marks: &'static Marks,
    watch: &'static ConsoleWatch,
    functions: MarkedFunctions,
    /// Whether the plugin must see markers as they come, as for `--exact` and `--only`. A
    /// sample stores the console's length, so the analyzer can find its phase afterwards.
    follows_text: bool,
    /// The instructions between two polls, in a run that needs any.
    poll_period: Option<u64>,
}

impl Phases {
    pub fn new(
        plan: &'static Plan,
        samplers: &'static Samplers,
        typing: &'static Typing,
        timekeeper: Option<&'static Timekeeper>,
        split_counts: Option<SplitCounts>,
        set_disabled: SetDisabled,
    ) -> Self {
        let (spec, console) = (&plan.window, samplers.clock.console);
        let is_typed = spec.typing.is_some();
        let lines = plan.bench_lines.clone().map(Arc::new);
        let tracker =
            forever(PhaseTracker::new(spec.clone(), lines, console, typing, split_counts));
        let stop_after = plan.deadline.zip(timekeeper).map(|(deadline, timekeeper)| {
            forever(StopAfter { deadline, samplers, timekeeper, tracker, start: Mutex::default() })
        });
        let one_phase = (plan.settings.only)
            .map(|phase| forever(OnePhase::new(phase, samplers, tracker, set_disabled)));
        let on_boundary = move |vcpu: &Vcpu, mark: Mark| {
            let moment = mark.moment;
            tracker.pass_mark(mark);
            one_phase.inspect(|one_phase| one_phase.update(vcpu, moment));
            stop_after.inspect(|it| _ = it.follow_start(vcpu));
        };
        let commands = spec.workloads.len().max(is_typed.into()) as u64;
        let marks = forever(Marks::new(samplers, typing, commands, timekeeper, on_boundary));

        // Without a trigger, a typed workload starts at the shell's response and stops at its prompt.
        let [starts_at_text, stops_at_text] = [&spec.start, &spec.stop].map(|trigger| {
            trigger.as_ref().map_or(is_typed, |trigger| matches!(trigger, Trigger::Marker(_)))
        });
        let follows_text = (split_counts.is_some() || one_phase.is_some() || stop_after.is_some())
            && (starts_at_text || stops_at_text || plan.bench_lines.is_some());
        let text_arms_function = starts_at_text && matches!(spec.stop, Some(Trigger::Function(_)));
        let poll_period = if text_arms_function {
            Some(MAX_POLL_DELAY)
        } else if follows_text {
            Some(STRAY_TEXT_PERIOD)
        } else {
            (is_typed || stop_after.is_some()).then_some(SAMPLES_ONLY)
        };
        Self {
            marks,
            watch: forever(ConsoleWatch { samplers, marks, tracker, one_phase, stop_after }),
            functions: MarkedFunctions::new(plan, samplers, marks, tracker, typing),
            follows_text,
            poll_period,
        }
    }

    pub fn starts_disabled(&self) -> bool {
        self.watch.one_phase.is_some_and(OnePhase::is_disabled)
    }

    /// The probe on the instructions that reach the console, if the run needs it.
    pub fn senders(&self) -> Option<&'static dyn Probe> {
        self.follows_text.then(|| forever(Senders(self.watch)) as _)
    }

    /// The probe on the functions of `--bench`, if there are any.
    pub fn bench_functions(&self, plan: &'static Plan) -> Option<&'static dyn Probe> {
        let (ConsoleWatch { samplers, marks, tracker, .. }, functions) =
            (self.watch, &plan.bench_functions);
        (!functions.is_empty())
            .then(|| forever(BenchFunctions::new(functions, samplers, marks, tracker)) as _)
    }

    pub fn poll(&'static self) -> Option<Poll> {
        let run = move |vcpu: &Vcpu| {
            self.functions.allow_polls();
            if self.follows_text {
                self.watch.poll(vcpu, LastAction::Unknown);
            } else {
                self.marks.check_for_enter(vcpu);
            }
            self.watch.stop_after.inspect(|it| it.poll(vcpu, self.marks));
        };
        Some(Poll { period: self.poll_period?, run: Box::new(run) })
    }
}

impl Probe for Phases {
    fn attach(&'static self, translation: &Translation) {
        self.functions.attach(translation);
    }

    fn stays_while_disabled(&self) -> bool {
        true
    }

    fn finish(&self) {
        if self.follows_text {
            self.watch.tracker.poll(LastAction::Unknown);
        }
    }
}
