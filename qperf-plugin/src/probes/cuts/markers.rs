//! Follows the console while the guest runs, as the analyzer will afterwards, to learn when the
//! workload starts and where exact counts must be cut.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use qperf_format::console::{Matcher, Repaint, VisibleText};
use qperf_format::cuts::{Cuts, Edge, TypingStage};
use qperf_format::recording::{Cut, MarkKind};

use crate::lane::{Console, Typing};
use crate::sync::lock;

/// Enough for a marker that was echoed or quoted before it really came.
const MAX_CUTS_PER_MARKER: u32 = 16;

/// Cuts exact counts.
pub type Cutter = &'static (dyn Fn(Cut) + Send + Sync);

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
    start: Option<Marker>,
    stop: Option<Marker>,
    stage: TypingStage,
    repaint: Repaint,
    /// The typed command has printed nothing yet.
    awaits_response: bool,
}

struct Marker {
    matcher: Matcher,
    cuts_left: u32,
}

impl Marker {
    fn of(edge: &Option<Edge>) -> Option<Self> {
        let Some(Edge::Text(text)) = edge else { return None };
        Some(Self { matcher: Matcher::new(text), cuts_left: MAX_CUTS_PER_MARKER })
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
            start: Marker::of(&cuts.start),
            stop: Marker::of(&cuts.stop),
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

    /// Cuts at a mark, after all console text that came before it.
    pub fn pass_mark(&self, kind: MarkKind, cut: Cut) {
        self.catch_up();
        self.cut(cut);
        let search = &mut *lock(&self.search);
        let is_start = match (kind, &self.cuts.start, &search.stage) {
            (MarkKind::WorkloadStart, None, _) => true,
            (MarkKind::Function, Some(Edge::Function(_)), _) => !self.has_started(),
            // A shell without echo gives no sign that it has taken the command.
            (MarkKind::Enter, None, TypingStage::Entered { repaint_starts: None, .. }) => true,
            _ => false,
        };
        if is_start {
            self.start(search);
        }
    }

    /// Takes in the console's new text, and cuts wherever that may start or stop a phase.
    pub fn catch_up(&self) {
        let search = &mut *lock(&self.search);
        // The stage is read second, so that it is never older than the text.
        let length = self.console.length();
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
                return;
            }
            for &byte in text {
                search.scanned += 1;
                if search.visible.shows(byte) {
                    self.take(search, byte);
                }
            }
        }
    }

    fn take(&self, search: &mut Search, byte: u8) {
        let here = Cut::Console(search.scanned);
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
            self.cut(here);
            if !self.has_started() {
                self.start(search);
                if is_start_marker {
                    return;
                }
            }
        }
        if (is_entered || self.typing.is_none()) && Marker::cuts_at(&mut search.stop, byte) {
            self.cut(here);
            self.has_stopped.store(self.has_started(), Relaxed);
        }
    }

    /// A stop text counts only if all of it comes after the start.
    fn start(&self, search: &mut Search) {
        search.stop = Marker::of(&self.cuts.stop);
        self.has_started.store(true, Relaxed);
        self.has_stopped.store(false, Relaxed);
    }

    fn cut(&self, cut: Cut) {
        self.cutter.inspect(|cutter| cutter(cut));
    }
}
