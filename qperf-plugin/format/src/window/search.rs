//! Finds a run's *window*: the part between the workload's start and its stop.
//!
//! There are two inputs. The console's text may contain a *marker*, which is text that the user
//! named as the start or the stop. A *mark* is the plugin's record of an event in the guest, such
//! as the entry to a `--start-at` function or to a *hook*, which is a function that a guest calls
//! to tell qperf something. If the harness types a command, the window defaults to the time from
//! Enter until the shell's prompt returns.

use std::collections::VecDeque;
use std::sync::Arc;

use super::echoes::Echoes;
use super::lines::{LinePatterns, LineWatch, MatchedLine};
use super::spec::{PromptReturn, Trigger, Typing, WindowSpec};
use super::workloads::{Position, WorkloadStarts};
use crate::console::{Matcher, VisibleText};
use crate::phase::Phase;
use crate::recording::{MAX_MARKS, Mark, MarkKind, Moment, SplitPoint};

/// Where the workload starts or stops, and what made it do so.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Boundary {
    pub point: SplitPoint,
    pub trigger: Trigger,
    /// The console's length at that point.
    pub console: u64,
}

/// The search for the workload's start and stop. It is given a run's console and marks as they come.
#[derive(Clone, Default)]
pub struct Window {
    pub spec: WindowSpec,
    pub start: Option<Boundary>,
    pub stop: Option<Boundary>,
    /// A stop that came while the start was still awaited. The run then has no workload.
    pub stopped_early: Option<Trigger>,
    /// The starts and stops, in turn, that hooks or markers made after the first stop.
    pub repeats: Vec<Boundary>,
    /// How many marks have started or stopped a benchmark.
    pub benchmark_marks: u64,
    /// The fault handler in which the guest got stuck, and why. This is no boundary. It is kept
    /// here because the window is the harness's reader of marks, and such a mark ends the run.
    pub stuck_in: Option<String>,
    /// How many console bytes have been added.
    scanned: u64,
    /// The marks that were recorded after console text which has not been added yet.
    waiting_marks: VecDeque<Mark>,
    visible: VisibleText,
    echoes: Echoes,
    /// The mark that the plugin recorded when the typed command's Enter was pressed.
    enter: Option<Boundary>,
    /// Whether the guest has printed anything or caused a mark since Enter.
    has_responded: bool,
    start_text: Option<Matcher>,
    stop_text: Option<(Matcher, Trigger)>,
    /// Whether the prompt's text has appeared in the workload, unconfirmed. It may be the command's
    /// own output, and only the harness can find out, by typing a question to the shell.
    may_have_seen_prompt: bool,
    lines: Option<LineWatch>,
    workloads: WorkloadStarts,
}

impl Window {
    pub fn new(spec: WindowSpec) -> Self {
        let start_text = match &spec.start {
            Some(Trigger::Marker(text)) => Some(Matcher::new(text)),
            _ => None,
        };
        let mut window = Self { spec, start_text, ..Self::default() };
        window.reset_stop_text();
        window
    }

    /// Also looks for the lines that start and stop benchmarks.
    pub fn with_lines(self, patterns: Option<Arc<LinePatterns>>) -> Self {
        Self { lines: patterns.map(LineWatch::new), ..self }
    }

    /// Scans the console's next bytes. Calls `split` with the console's length wherever a phase or a
    /// benchmark begins or ends, and after each text that the harness may later confirm as the shell's prompt.
    pub fn add_text(&mut self, text: &[u8], mut split: impl FnMut(u64)) {
        for &byte in text {
            self.scanned += 1;
            let length = self.scanned;
            if self.visible.shows(byte) && !self.echoes.is_echo(&self.spec, byte, length) {
                let is_line = self.lines.as_mut().is_some_and(|it| it.add_byte(byte, length));
                if self.scan_byte(byte)
                    | self.workloads.add_byte(&self.spec, byte, length)
                    | is_line
                {
                    split(length);
                }
            }
            self.apply_marks_up_to(self.scanned);
        }
    }

    /// Adds the next mark. Call this before adding console text that was printed after the mark.
    pub fn add_mark(&mut self, mark: Mark) {
        self.waiting_marks.push_back(mark);
        self.apply_marks_up_to(self.scanned);
    }

    /// Applies the marks that still wait for console text, in a run whose console has ended.
    pub fn finish(&mut self) {
        self.apply_marks_up_to(u64::MAX);
        self.lines.iter_mut().for_each(LineWatch::end_line);
    }

    pub fn matched_lines(&self) -> &[MatchedLine] {
        self.lines.as_ref().map_or(&[], |lines| &lines.matched)
    }

    /// Where each of the spec's `workloads` has started so far.
    pub fn workload_starts(&self) -> &[Position] {
        &self.workloads.starts
    }

    /// Whether the guest has started more runs of benchmarks than can be recorded.
    pub fn has_too_many_runs(&self) -> bool {
        self.benchmark_marks >= 2 * MAX_MARKS || self.lines.as_ref().is_some_and(LineWatch::is_full)
    }

    /// Whether the workload has started again after its stop, and not stopped again.
    pub fn is_repeating(&self) -> bool {
        !self.repeats.len().is_multiple_of(2)
    }

    /// Whether a benchmark that starts now may count. None does outside boundaries that the user named.
    pub fn takes_benchmarks(&self) -> bool {
        let has_stopped =
            self.stop.is_some() && (self.spec.stop.is_some() || self.spec.typing.is_some());
        !self.awaits_start() && (!has_stopped || self.is_repeating())
    }

    /// How many console bytes have been added.
    pub fn scanned(&self) -> u64 {
        self.scanned
    }

    /// Whether the run has phases at all.
    pub fn is_used(&self) -> bool {
        let WindowSpec { start, stop, typing, .. } = &self.spec;
        let is_requested = start.is_some() || stop.is_some() || typing.is_some();
        is_requested || self.start.is_some() || self.stop.is_some()
    }

    pub fn has_workload(&self) -> bool {
        self.start.is_some() || self.starts_at_reset()
    }

    /// Whether a start trigger or a typed command is to start the workload, and has not yet.
    pub fn awaits_start(&self) -> bool {
        self.start.is_none() && (self.spec.start.is_some() || self.workload_typing().is_some())
    }

    /// Whether the workload is to last until the prompt returns, and the prompt has not.
    pub fn awaits_prompt(&self) -> bool {
        self.stop.is_none() && matches!(self.stop_text, Some((_, Trigger::Prompt(_))))
    }

    /// Whether console text could begin this phase.
    pub fn awaits_text(&self, phase: Phase) -> bool {
        match phase {
            Phase::Boot => false,
            Phase::Workload => {
                self.start.is_none()
                    && (self.start_text.is_some() || self.spec.start.is_none() && self.is_entered())
            }
            Phase::Post => self.stop.is_none() && self.stop_text.is_some() && !self.awaits_start(),
        }
    }

    /// Whether the guest may be in this phase now, as far as can be known before the run has ended.
    pub fn may_be_in(&self, phase: Phase) -> bool {
        match phase {
            // With only a stop, the workload starts at reset. But a start hook may still come, and
            // would turn everything before it into boot.
            Phase::Boot => self.start.is_none() && self.stop.is_none(),
            // A typed command's start is set only when the shell responds, and may then be dated
            // back to Enter. So the workload may be running from Enter on.
            Phase::Workload => self.stop.is_none() && (self.has_workload() || self.is_entered()),
            Phase::Post => self.stop.is_some() || self.may_have_seen_prompt,
        }
    }

    /// The phase of a sample that was taken at this moment, once the run has ended.
    pub fn phase_at(&self, moment: Moment) -> Phase {
        let has_passed = |boundary: &Option<Boundary>| {
            boundary.as_ref().is_some_and(|boundary| boundary.point.precedes(moment))
        };
        if has_passed(&self.stop) {
            Phase::Post
        } else if has_passed(&self.start) || self.starts_at_reset() {
            Phase::Workload
        } else {
            Phase::Boot
        }
    }

    /// Names the first thing that was asked for and has not come, such as `the start marker "GO"`.
    pub fn outstanding(&self) -> Option<String> {
        let is_unanswered = (self.start.as_ref())
            .is_none_or(|start| start.trigger == Trigger::Command && !self.has_responded);
        Some(match (self.workload_typing(), &self.spec.start, &self.spec.stop) {
            (Some(Typing { prompt, echo: None, .. }), ..) => format!("the prompt {prompt:?}"),
            (_, Some(trigger), _) if self.start.is_none() => format!("the start {trigger}"),
            (Some(typing), ..) if is_unanswered => format!("a response to {:?}", typing.command),
            (.., Some(trigger)) if self.stop.is_none() => format!("the stop {trigger}"),
            _ => return None,
        })
    }

    /// Scans the latest visible byte, and says whether a phase begins or may begin after it.
    fn scan_byte(&mut self, byte: u8) -> bool {
        let entered_at = self.workload_typing().and_then(Typing::entered_at);
        let follows_enter = entered_at.is_some_and(|entered_at| self.scanned > entered_at);
        self.has_responded |= follows_enter;

        let is_start_marker = self.start_text.as_mut().is_some_and(|text| text.completed_by(byte));
        let is_response = self.start.is_none() && self.spec.start.is_none() && follows_enter;
        match &self.spec.start {
            Some(marker) if is_start_marker && self.start.is_none() => {
                self.open(self.here(marker.clone()));
                return self.start.is_some();
            }
            Some(marker) if is_start_marker && self.may_repeat() => {
                self.repeat(self.here(marker.clone()));
                return true;
            }
            Some(_) => {}
            // A newline is the shell accepting the command, so the workload starts here. Any other
            // byte is the command's own output, which may come late, so the workload starts at
            // Enter.
            None if is_response => {
                let enter = if byte == b'\n' { None } else { self.enter.take() };
                self.open(enter.unwrap_or(self.here(Trigger::Command)));
            }
            None => {}
        }
        // Until Enter, the stop text is ignored, since the command cannot have printed it.
        let may_stop = follows_enter || self.workload_typing().is_none();
        let is_stop = may_stop && self.scan_byte_for_stop(byte);
        is_stop || is_response && self.start.is_some()
    }

    /// Says whether the workload stops or may stop after the latest byte.
    fn scan_byte_for_stop(&mut self, byte: u8) -> bool {
        let Some((text, trigger)) = &mut self.stop_text else { return false };
        let is_match = text.completed_by(byte);
        let returned = self.spec.typing.as_ref().map(|typing| typing.returned);
        let is_stop = match (&trigger, returned) {
            (Trigger::Prompt(_), Some(PromptReturn::At(end))) => self.scanned == end,
            (Trigger::Prompt(_), Some(PromptReturn::Unproven)) => {
                let may_be_stop = is_match && self.start.is_some() && self.stop.is_none();
                self.may_have_seen_prompt |= may_be_stop;
                return may_be_stop;
            }
            _ => is_match,
        };
        let trigger = is_stop.then(|| trigger.clone());
        let Some(trigger) = trigger.filter(|_| self.stop.is_none() || self.is_repeating()) else {
            return false;
        };
        self.close(self.here(trigger));
        self.stop.is_some()
    }

    fn apply_marks_up_to(&mut self, console: u64) {
        while self.waiting_marks.front().is_some_and(|mark| mark.moment.console <= console)
            && let Some(mark) = self.waiting_marks.pop_front()
        {
            self.apply_mark(mark);
        }
    }

    fn apply_mark(&mut self, Mark { kind, name, moment, .. }: Mark) {
        let point = SplitPoint::Mark(moment.marks);
        let here = |trigger| Boundary { point, trigger, console: moment.console };
        self.has_responded |= self.enter.is_some();
        match kind {
            MarkKind::Enter => {
                self.enter = Some(here(Trigger::Command));
                self.workloads.add_enter(&self.spec, (point, moment.console));
                // A shell without echo prints no newline for Enter, so the workload starts now.
                let is_silent =
                    self.workload_typing().is_some_and(|typing| typing.repaint_starts.is_none());
                if is_silent && self.start.is_none() && self.spec.start.is_none() {
                    self.open(here(Trigger::Command));
                }
            }
            // Several typed commands make one workload, whatever hooks their programs call.
            MarkKind::WorkloadStart | MarkKind::WorkloadStop if !self.spec.workloads.is_empty() => {
            }
            MarkKind::WorkloadStart if self.spec.start.is_none() => {
                // A hook is more exact than a typed command and its prompt, so it replaces
                // boundaries that only those have set.
                let mut boundaries = self.start.iter().chain(&self.stop);
                if boundaries.all(|it| matches!(it.trigger, Trigger::Command | Trigger::Prompt(_)))
                {
                    self.stop = None;
                    self.open(here(Trigger::Hook));
                } else if self.may_repeat() {
                    self.repeat(here(Trigger::Hook));
                }
            }
            MarkKind::WorkloadStop if self.spec.stop.is_none() && !self.awaits_start() => {
                self.close(here(Trigger::Hook));
            }
            MarkKind::Function => {
                let function = Trigger::Function(name);
                if self.start.is_none() && self.spec.start.as_ref() == Some(&function) {
                    self.open(here(function));
                } else if self.spec.stop.as_ref() == Some(&function)
                    && !self.awaits_start()
                    && self.stop.is_none()
                {
                    // The stop function may also run during boot, so an early entry is ignored.
                    self.close(here(function));
                }
            }
            MarkKind::Deadline => {
                if let Some(time @ Trigger::Time(_)) = &self.spec.stop {
                    self.close(here(time.clone()));
                }
            }
            MarkKind::BenchStart | MarkKind::BenchStop => self.benchmark_marks += 1,
            MarkKind::Stuck => self.stuck_in = Some(name),
            MarkKind::WorkloadStart | MarkKind::WorkloadStop | MarkKind::Named => {}
        }
    }

    /// A boundary after the latest console byte.
    fn here(&self, trigger: Trigger) -> Boundary {
        Boundary { point: SplitPoint::Console(self.scanned), trigger, console: self.scanned }
    }

    fn is_entered(&self) -> bool {
        self.workload_typing().and_then(Typing::entered_at).is_some()
    }

    /// The typed command, unless the workload was over before it was typed.
    fn workload_typing(&self) -> Option<&Typing> {
        if self.spec.stops_in_boot { None } else { self.spec.typing.as_ref() }
    }

    /// Whether the run has only a stop, so that its workload is everything before that.
    fn starts_at_reset(&self) -> bool {
        self.start.is_none()
            && !self.awaits_start()
            && (self.spec.stop.is_some() || self.stop.is_some())
    }

    fn open(&mut self, boundary: Boundary) {
        if self.stopped_early.is_none() {
            self.start = Some(boundary);
            self.reset_stop_text();
        }
    }

    fn may_repeat(&self) -> bool {
        self.stop.is_some()
            && !self.is_repeating()
            && !self.spec.cuts_off()
            && (self.repeats.len() as u64) < 2 * MAX_MARKS
    }

    fn repeat(&mut self, start: Boundary) {
        self.repeats.push(start);
        self.reset_stop_text();
    }

    fn close(&mut self, boundary: Boundary) {
        if self.is_repeating() {
            return self.repeats.push(boundary);
        } else if !self.awaits_start() {
            self.stop.get_or_insert(boundary);
            return;
        }
        // A stop before the start leaves the run without a workload, unless the start marker
        // contains the stop marker. With "RUN 1" and "RUN", printing the start matches the stop
        // first.
        let is_part_of_start = matches!(
            (&self.spec.start, &boundary.trigger),
            (Some(Trigger::Marker(start)), Trigger::Marker(stop)) if start.contains(stop)
        );
        if !is_part_of_start {
            self.stopped_early.get_or_insert(boundary.trigger);
        }
    }

    /// Restarts the search for the stop marker or the prompt. Text from before the start is
    /// forgotten, so that a match cannot straddle the start.
    fn reset_stop_text(&mut self) {
        let is_hooked = self.start.as_ref().is_some_and(|start| start.trigger == Trigger::Hook);
        self.may_have_seen_prompt = false;
        self.stop_text = match (&self.spec.stop, &self.spec.typing) {
            (Some(stop @ Trigger::Marker(text)), _) => Some((Matcher::new(text), stop.clone())),
            (None, Some(Typing { prompt, .. })) if !is_hooked => {
                Some((Matcher::new(prompt), Trigger::Prompt(prompt.clone())))
            }
            _ => None,
        };
    }
}
