//! Finds where the workload starts and stops.

use qperf_format::console::Matcher;
use qperf_format::phase::Phase;
use qperf_format::recording::{Mark, MarkKind, Moment, SplitPoint};

use super::echoes::Echoes;
use super::spec::{PromptReturn, Trigger, Typing, WindowSpec};

/// Where the workload starts or stops.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Boundary {
    pub cut: SplitPoint,
    pub trigger: Trigger,
    /// The console's length there.
    pub console: u64,
}

/// The search for the workload's start and stop, fed with console text and marks in order.
#[derive(Clone)]
pub struct Window {
    pub spec: WindowSpec,
    pub start: Option<Boundary>,
    pub stop: Option<Boundary>,
    /// The stop came while the start was still awaited.
    pub stopped_early: Option<Trigger>,
    /// How often the start hook or marker came again after the stop.
    pub later_starts: u64,
    /// The fault handler in which the guest got stuck, and why.
    pub stuck_in: Option<String>,
    echoes: Echoes,
    /// The plugin's mark of the typed command's Enter.
    enter: Option<Boundary>,
    /// Whether the guest has printed or marked anything since Enter.
    has_responded: bool,
    start_text: Option<Matcher>,
    stop_text: Option<(Matcher, Trigger)>,
}

impl Window {
    pub fn new(spec: WindowSpec) -> Self {
        let start_text = match &spec.start {
            Some(Trigger::Marker(text)) => Some(Matcher::new(text)),
            _ => None,
        };
        let mut window = Self {
            spec,
            start: None,
            stop: None,
            stopped_early: None,
            later_starts: 0,
            stuck_in: None,
            echoes: Echoes::default(),
            enter: None,
            has_responded: false,
            start_text,
            stop_text: None,
        };
        window.await_stop_text();
        window
    }

    /// Whether the run has phases at all.
    pub fn is_used(&self) -> bool {
        let WindowSpec { start, stop, typing, .. } = &self.spec;
        start.is_some()
            || stop.is_some()
            || typing.is_some()
            || self.start.is_some()
            || self.stop.is_some()
    }

    pub fn has_workload(&self) -> bool {
        self.start.is_some() || self.starts_at_reset()
    }

    /// Whether the workload is to last until the prompt returns, and has not.
    pub fn awaits_prompt(&self) -> bool {
        self.stop.is_none() && matches!(self.stop_text, Some((_, Trigger::Prompt(_))))
    }

    pub fn phase_at(&self, moment: Moment) -> Phase {
        let has_passed =
            |boundary: &Option<Boundary>| boundary.as_ref().is_some_and(|b| b.cut.precedes(moment));
        if has_passed(&self.stop) {
            Phase::Post
        } else if has_passed(&self.start) || self.starts_at_reset() {
            Phase::Workload
        } else {
            Phase::Boot
        }
    }

    /// What was asked for and has not come, as in "the start marker "GO"".
    pub fn outstanding(&self) -> Option<String> {
        let untyped = self.workload_typing().filter(|typing| typing.echo.is_none());
        let start = self.spec.start.as_ref().filter(|_| self.start.is_none());
        let is_unanswered = (self.start.as_ref())
            .is_none_or(|start| start.trigger == Trigger::Command && !self.has_responded);
        let unanswered = self.workload_typing().filter(|_| is_unanswered);
        let stop = self.spec.stop.as_ref().filter(|_| self.stop.is_none());
        (untyped.map(|typing| format!("the prompt {:?}", typing.prompt)))
            .or_else(|| start.map(|trigger| format!("the start {trigger}")))
            .or_else(|| unanswered.map(|typing| format!("a response to {:?}", typing.command)))
            .or_else(|| stop.map(|trigger| format!("the stop {trigger}")))
    }

    /// Takes a visible byte, after which the console is `length` bytes long.
    pub fn console(&mut self, byte: u8, length: u64) {
        if self.echoes.cover(&self.spec, byte, length) {
            return;
        }
        let is_entered = self.entered_at().is_some_and(|entered| length > entered);
        self.has_responded |= is_entered;
        let here =
            |trigger| Boundary { cut: SplitPoint::Console(length), trigger, console: length };
        if self.start.is_none() {
            let is_marked = self.start_text.as_mut().is_some_and(|text| text.completed_by(byte));
            match &self.spec.start {
                Some(trigger) if is_marked => return self.open(here(trigger.clone())),
                // A shell shows by a newline that it has taken the command. Any other text may
                // come long after that.
                None if is_entered => {
                    let enter = self.enter.take().filter(|_| byte != b'\n');
                    self.open(enter.unwrap_or(here(Trigger::Command)));
                }
                _ => {}
            }
        } else if let Some(text) = self.start_text.as_mut().filter(|_| self.stop.is_some()) {
            self.later_starts += u64::from(text.completed_by(byte));
        }
        // Before the command is entered, its stop marker could only be something else's text.
        let may_stop = is_entered || self.workload_typing().is_none();
        let returned = self.spec.typing.as_ref().map(|typing| typing.returned);
        if let Some((text, trigger)) = self.stop_text.as_mut().filter(|_| may_stop)
            && match (&trigger, returned) {
                (Trigger::Prompt(_), Some(PromptReturn::At(end))) => length == end,
                (Trigger::Prompt(_), Some(PromptReturn::Unproven)) => false,
                _ => text.completed_by(byte),
            }
        {
            let boundary = here(trigger.clone());
            self.close(boundary);
        }
    }

    pub fn mark(&mut self, mark: &Mark) {
        let here = |trigger| Boundary {
            cut: SplitPoint::Mark(mark.moment.marks),
            trigger,
            console: mark.moment.console,
        };
        let function =
            Some(Trigger::Function(mark.name.clone())).filter(|_| mark.kind == MarkKind::Function);
        // Hooks are more exact than a typed command and its prompt, and take their place.
        let yields_to_hooks = self.spec.start.is_none()
            && [&self.start, &self.stop]
                .into_iter()
                .flatten()
                .all(|boundary| matches!(boundary.trigger, Trigger::Command | Trigger::Prompt(_)));
        self.has_responded |= self.enter.is_some();
        match (mark.kind, function) {
            (MarkKind::Enter, _) => {
                self.enter = Some(here(Trigger::Command));
                let is_silent =
                    self.workload_typing().is_some_and(|it| it.repaint_starts.is_none());
                if is_silent && self.start.is_none() && self.spec.start.is_none() {
                    self.open(here(Trigger::Command));
                }
            }
            (MarkKind::Stuck, _) => self.stuck_in = Some(mark.name.clone()),
            (MarkKind::WorkloadStart, _) if yields_to_hooks => {
                self.stop = None;
                self.open(here(Trigger::Hook));
            }
            (MarkKind::WorkloadStart, _) if self.spec.start.is_none() && self.stop.is_some() => {
                self.later_starts += 1;
            }
            (MarkKind::WorkloadStop, _) if self.spec.stop.is_none() && !self.awaits_start() => {
                self.close(here(Trigger::Hook));
            }
            (_, Some(function))
                if self.start.is_none() && self.spec.start.as_ref() == Some(&function) =>
            {
                self.open(here(function));
            }
            // A function may well run during boot too, so an early entry is no fault.
            (_, Some(function))
                if self.spec.stop.as_ref() == Some(&function) && !self.awaits_start() =>
            {
                self.close(here(function));
            }
            _ => {}
        }
    }

    fn entered_at(&self) -> Option<u64> {
        self.workload_typing()?.entered_at()
    }

    /// The typed command, unless the workload was over before it.
    fn workload_typing(&self) -> Option<&Typing> {
        self.spec.typing.as_ref().filter(|_| !self.spec.stops_in_boot)
    }

    fn starts_at_reset(&self) -> bool {
        self.start.is_none()
            && !self.awaits_start()
            && (self.spec.stop.is_some() || self.stop.is_some())
    }

    fn awaits_start(&self) -> bool {
        self.start.is_none() && (self.spec.start.is_some() || self.workload_typing().is_some())
    }

    fn open(&mut self, boundary: Boundary) {
        if self.stopped_early.is_none() {
            self.start = Some(boundary);
            self.await_stop_text();
        }
    }

    fn close(&mut self, boundary: Boundary) {
        if !self.awaits_start() {
            self.stop.get_or_insert(boundary);
            return;
        }
        let is_part_of_start = matches!(
            (&self.spec.start, &boundary.trigger),
            (Some(Trigger::Marker(start)), Trigger::Marker(stop)) if start.contains(stop)
        );
        if !is_part_of_start {
            self.stopped_early.get_or_insert(boundary.trigger);
        }
    }

    /// A stop text counts only if all of it comes after this point.
    fn await_stop_text(&mut self) {
        let is_hooked = self.start.as_ref().is_some_and(|start| start.trigger == Trigger::Hook);
        self.stop_text = match (&self.spec.stop, &self.spec.typing) {
            (Some(trigger @ Trigger::Marker(text)), _) => {
                Some((Matcher::new(text), trigger.clone()))
            }
            (None, Some(Typing { prompt, .. })) if !is_hooked => {
                Some((Matcher::new(prompt), Trigger::Prompt(prompt.clone())))
            }
            _ => None,
        };
    }
}
