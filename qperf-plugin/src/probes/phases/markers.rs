//! Follows the console while the guest runs, as the analyzer will afterwards, to learn when the
//! workload starts and where exact counts must be cut.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use qperf_format::console::{Matcher, Repaint, VisibleText};
use qperf_format::cuts::{Cuts, Edge, TypingStage};
use qperf_format::phase::Phase;
use qperf_format::recording::{MarkKind, SplitPoint};

use super::progress::{Progress, Sign};
use crate::sampling::{Console, Typing};
use crate::sync::lock;

/// Enough for a marker that was echoed or quoted before it really came.
const MAX_CUTS_PER_MARKER: u32 = 16;

/// Cuts exact counts, and is told whether that is at the instruction which sent a marker.
pub type Cutter = &'static (dyn Fn(SplitPoint, bool) + Send + Sync);

/// What the guest has done just before a look at the console.
#[derive(Clone, Copy)]
pub enum Sender {
    Unknown,
    /// It has stored this byte to a device.
    Store(Option<u8>),
}

/// What a look has found.
pub struct Growth {
    /// The console's length at the last look, and now.
    pub lengths: Range<u64>,
    /// The text cannot have come earlier.
    pub is_from_sender: bool,
    pub since_last_look: Duration,
}

pub struct Markers {
    cuts: &'static Cuts,
    console: &'static Console,
    typing: Option<&'static Typing>,
    cutter: Option<Cutter>,
    has_started: AtomicBool,
    has_stopped: AtomicBool,
    search: Mutex<Search>,
}

struct Search {
    visible: VisibleText,
    scanned: u64,
    /// The console's length at the last look.
    seen: u64,
    last_look: Instant,
    /// The instruction before the next look may send text.
    is_text_expected: bool,
    progress: Progress,
    start: Option<Marker>,
    stop: Option<Marker>,
    stage: TypingStage,
    repaint: Repaint,
    /// The typed command has printed nothing yet.
    awaits_response: bool,
}

#[derive(Clone)]
struct Marker {
    matcher: Matcher,
    cuts_left: u32,
}

impl Marker {
    fn of(edge: &Option<Edge>, cuts_left: u32) -> Option<Self> {
        let Some(Edge::Text(text)) = edge else { return None };
        Some(Self { matcher: Matcher::new(text), cuts_left })
    }

    /// Only the host learns, and later, which sighting of a prompt was the shell's. So each is cut.
    fn stop(cuts: &Cuts) -> Option<Self> {
        Self::of(&cuts.stop, if cuts.stops_at_prompt { u32::MAX } else { MAX_CUTS_PER_MARKER })
    }

    fn cuts_at(marker: &mut Option<Self>, byte: u8) -> bool {
        let Some(Self { matcher, cuts_left: cuts_left @ 1.. }) = marker else { return false };
        let is_complete = matcher.completed_by(byte);
        *cuts_left -= u32::from(is_complete);
        is_complete
    }
}

impl Markers {
    pub fn new(
        cuts: &'static Cuts,
        console: &'static Console,
        typing: Option<&'static Typing>,
        cutter: Option<Cutter>,
    ) -> Self {
        let search = Search {
            visible: VisibleText::default(),
            scanned: 0,
            seen: 0,
            last_look: Instant::now(),
            is_text_expected: false,
            progress: Progress::AT_RESET,
            start: Marker::of(&cuts.start, MAX_CUTS_PER_MARKER),
            stop: Marker::stop(cuts),
            stage: TypingStage::NotBegun,
            repaint: Repaint::default(),
            awaits_response: true,
        };
        let has_started = (cuts.start.is_none() && typing.is_none()).into();
        let (has_stopped, search) = (false.into(), Mutex::new(search));
        Self { cuts, console, typing, cutter, has_started, has_stopped, search }
    }

    pub fn has_started(&self) -> bool {
        self.has_started.load(Relaxed)
    }

    /// Whether console text could start the workload now.
    pub fn awaits_start(&self) -> bool {
        !self.has_started()
            && match &self.cuts.start {
                Some(Edge::Text(_)) => !self.typing.is_some_and(Typing::is_under_way),
                Some(Edge::Function(_)) => false,
                None => self.typing.is_some_and(Typing::is_entered),
            }
    }

    /// Whether console text could stop the workload now.
    pub fn awaits_stop(&self) -> bool {
        matches!(self.cuts.stop, Some(Edge::Text(_)))
            && self.has_started()
            && !self.has_stopped.load(Relaxed)
    }

    pub fn expect_text(&self) {
        lock(&self.search).is_text_expected = true;
    }

    pub fn phase(&self) -> Phase {
        lock(&self.search).progress.phase
    }

    /// Whether the workload may have begun without a sign, at reset or at Enter, or may be going on
    /// after text that only looked like the prompt.
    pub fn may_be_in_workload(&self) -> bool {
        let starts_at_reset = self.cuts.start.is_none() && self.cuts.stop.is_some();
        let progress = &lock(&self.search).progress;
        match progress.phase {
            Phase::Boot => self.typing.map_or(starts_at_reset, Typing::is_entered),
            Phase::Workload => true,
            Phase::Post => progress.is_stop_in_doubt,
        }
    }

    /// Whether the phase could begin if this text came next.
    pub fn may_begin(&self, phase: Phase, text: impl FnOnce() -> Option<Vec<u8>>) -> bool {
        let (mut visible, mut marker) = match (phase, &*lock(&self.search)) {
            (Phase::Workload, it) if self.awaits_start() => (it.visible.clone(), it.start.clone()),
            (Phase::Post, it) if self.awaits_stop() => (it.visible.clone(), it.stop.clone()),
            _ => return false,
        };
        let completes = |&byte: &u8| visible.shows(byte) && Marker::cuts_at(&mut marker, byte);
        text().is_none_or(|text| text.iter().any(completes))
    }

    /// Cuts at a mark, after all console text that came before it.
    pub fn pass_mark(&self, kind: MarkKind, cut: SplitPoint) {
        self.catch_up(Sender::Unknown);
        self.cut(cut, false);
        let search = &mut *lock(&self.search);
        let is_start = match (kind, &self.cuts.start, &search.stage) {
            (MarkKind::WorkloadStart, None, _) => true,
            (MarkKind::Function, Some(Edge::Function(_)), _) => !self.has_started(),
            // A shell without echo gives no sign that it has taken the command.
            (MarkKind::Enter, None, TypingStage::Entered { repaint_starts: None, .. }) => true,
            _ => false,
        };
        let takes_stop_hook = self.cuts.stop.is_none() || self.cuts.stops_at_prompt;
        match kind {
            MarkKind::WorkloadStart if is_start => self.start(search, Sign::Hook),
            _ if is_start => self.start(search, Sign::Other),
            MarkKind::WorkloadStop if takes_stop_hook && self.has_started() => {
                search.progress.stop(Sign::Hook);
            }
            MarkKind::Function => search.progress.stop(Sign::Other),
            _ => {}
        }
    }

    /// Takes in the console's new text, and cuts wherever that may start or stop a phase.
    pub fn catch_up(&self, sender: Sender) -> Growth {
        let search = &mut *lock(&self.search);
        // The stage is read second, so that it is never older than the text.
        let length = self.console.length();
        let lengths = std::mem::replace(&mut search.seen, length)..length;
        let since_last_look = std::mem::replace(&mut search.last_look, Instant::now()).elapsed();
        let is_from_sender = match sender {
            _ if std::mem::take(&mut search.is_text_expected) => true,
            Sender::Unknown => false,
            Sender::Store(stored) => {
                length == lengths.start + 1
                    && self.console.read_at(lengths.start, &mut [0]).first() == stored.as_ref()
            }
        };
        if let Some(typing) = self.typing
            && !matches!(search.stage, TypingStage::Entered { .. })
        {
            search.stage = typing.stage();
            if let TypingStage::Entered { at, repaint_starts, .. } = &search.stage {
                search.repaint = Repaint::after_enter(*at, repaint_starts.as_deref());
            }
        }
        // Text that follows the first key can be judged only when it is known where Enter came.
        let end = if let TypingStage::Begun { since } = search.stage { since } else { length };
        while search.scanned < end {
            let mut buffer = [0; 512];
            let wanted = (end - search.scanned).min(buffer.len() as u64) as usize;
            let text = self.console.read_at(search.scanned, &mut buffer[..wanted]);
            if text.is_empty() {
                break;
            }
            for &byte in text {
                search.scanned += 1;
                if search.visible.shows(byte) {
                    let is_at_sender = is_from_sender && search.scanned > lengths.start;
                    self.take(search, byte, is_at_sender);
                }
            }
        }
        Growth { lengths, is_from_sender, since_last_look }
    }

    fn take(&self, search: &mut Search, byte: u8, is_at_sender: bool) {
        let here = SplitPoint::Console(search.scanned);
        let is_entered = match search.stage {
            TypingStage::Entered { since, at, .. } if search.scanned > since => {
                if search.scanned <= at || search.repaint.covers(byte, search.scanned) {
                    return;
                }
                true
            }
            _ => false,
        };
        let is_response = is_entered && std::mem::take(&mut search.awaits_response);
        let is_start_marker = Marker::cuts_at(&mut search.start, byte);
        if is_start_marker || is_response && self.cuts.start.is_none() {
            self.cut(here, is_at_sender);
            if !self.has_started() {
                self.start(search, Sign::Other);
                if is_start_marker {
                    return;
                }
            }
        }
        if (is_entered || self.typing.is_none()) && Marker::cuts_at(&mut search.stop, byte) {
            self.cut(here, is_at_sender);
            if self.has_started() {
                self.has_stopped.store(true, Relaxed);
                let sign = if self.cuts.stops_at_prompt { Sign::Prompt } else { Sign::Other };
                search.progress.stop(sign);
            }
        }
    }

    /// A stop text counts only if all of it comes after the start.
    fn start(&self, search: &mut Search, sign: Sign) {
        search.progress.start(sign);
        search.stop = Marker::stop(self.cuts);
        self.has_started.store(true, Relaxed);
        self.has_stopped.store(false, Relaxed);
    }

    fn cut(&self, cut: SplitPoint, is_at_sender: bool) {
        self.cutter.inspect(|cutter| cutter(cut, is_at_sender));
    }
}
