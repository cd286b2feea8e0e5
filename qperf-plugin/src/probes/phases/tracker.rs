//! Feeds console text and marks to a [`Window`], which finds the workload's start and stop, while
//! the guest runs. The plugin thereby knows the guest's phase. It also *splits* the counts of
//! `--exact`, which means to write them out, wherever the analyzer may later put a boundary.

use std::mem;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use qperf_format::phase::Phase;
use qperf_format::recording::{Mark, SplitPoint};
use qperf_format::window::{LinePatterns, Window, WindowSpec};

use crate::sampling::{Console, Typing};
use crate::sync::lock;

/// Writes out the exact counts up to a split point. The flag says that the vCPU is at the very
/// instruction which sent a marker's last byte, so that the split is not late.
pub type SplitCounts = &'static (dyn Fn(SplitPoint, bool) + Send + Sync);

/// What the guest did just before the console is polled.
#[derive(Clone, Copy)]
pub enum LastAction<'a> {
    Unknown,
    /// The guest stored to a device, and the function says whether a byte can have been that value.
    Store(&'a dyn Fn(u8) -> bool),
}

/// How the console has grown between two polls.
pub struct Growth {
    /// The console's length at the previous poll, and now.
    pub lengths: Range<u64>,
    /// Whether the instruction that ran just before this poll is known to have sent the new text.
    pub is_from_sender: bool,
    pub since_last_poll: Duration,
}

pub struct PhaseTracker {
    console: &'static Console,
    typing: &'static Typing,
    split_counts: Option<SplitCounts>,
    lines: Option<Arc<LinePatterns>>,
    /// Copies of what the window says, for callbacks in hot functions that must not take a lock.
    awaits_start: AtomicBool,
    takes_benchmarks: AtomicBool,
    state: Mutex<State>,
}

struct State {
    window: Window,
    /// Every mark so far, to be replayed when the window is rebuilt.
    marks: Vec<Mark>,
    /// The console's length at the latest split of counts.
    last_split: u64,
    /// The console's length at the previous poll.
    polled: u64,
    last_poll: Instant,
    /// Whether the instruction before the next poll is one that sends text.
    is_text_expected: bool,
}

impl PhaseTracker {
    pub fn new(
        spec: WindowSpec,
        lines: Option<Arc<LinePatterns>>,
        console: &'static Console,
        typing: &'static Typing,
        split_counts: Option<SplitCounts>,
    ) -> Self {
        let window = Window::new(spec).with_lines(lines.clone());
        let [awaits_start, takes_benchmarks] =
            [window.awaits_start(), window.takes_benchmarks()].map(Into::into);
        let state = Mutex::new(State {
            window,
            marks: Vec::new(),
            last_split: 0,
            polled: 0,
            last_poll: Instant::now(),
            is_text_expected: false,
        });
        Self { console, typing, split_counts, lines, awaits_start, takes_benchmarks, state }
    }

    /// Whether the workload is still to start. See [`Window::awaits_start`].
    pub fn awaits_start(&self) -> bool {
        self.awaits_start.load(Relaxed)
    }

    pub fn takes_benchmarks(&self) -> bool {
        self.takes_benchmarks.load(Relaxed)
    }

    /// Where the workload started, if it is running now. The guest's reset is before any console text.
    pub fn open_since(&self) -> Option<SplitPoint> {
        let window = &lock(&self.state).window;
        let start = window.start.as_ref().map_or(SplitPoint::Console(0), |it| it.point);
        (window.has_workload() && window.stop.is_none()).then_some(start)
    }

    /// For each phase in order, whether the guest may be in it now.
    pub fn possible_phases(&self) -> [bool; 3] {
        let window = &lock(&self.state).window;
        Phase::ALL.map(|phase| window.may_be_in(phase))
    }

    /// Whether the phase could begin if the guest printed `text` next. Unknown text always could.
    pub fn may_begin(&self, phase: Phase, text: impl FnOnce() -> Option<Vec<u8>>) -> bool {
        let state = lock(&self.state);
        if !state.window.awaits_text(phase) {
            return false;
        }
        let (mut trial, mut has_boundary) = (state.window.clone(), false);
        drop(state);
        let Some(text) = text() else { return true };
        trial.add_text(&text, |_| has_boundary = true);
        has_boundary
    }

    /// Says that the instruction which is about to run sends text to the console.
    pub fn expect_text(&self) {
        lock(&self.state).is_text_expected = true;
    }

    /// Splits the counts at a mark, after scanning the console text that came before the mark.
    pub fn pass_mark(&self, mark: Mark) {
        let state = &mut *lock(&self.state);
        self.poll_up_to(state, mark.moment.console.max(state.polled), LastAction::Unknown);
        self.split(SplitPoint::Mark(mark.moment.marks), false);
        state.marks.push(mark.clone());
        state.window.add_mark(mark);
        self.publish(&state.window);
    }

    /// Scans the console's new text, and splits the counts wherever a phase may begin in it.
    pub fn poll(&self, last_action: LastAction) -> Growth {
        let state = &mut *lock(&self.state);
        self.poll_up_to(state, self.console.length(), last_action)
    }

    fn poll_up_to(&self, state: &mut State, length: u64, last_action: LastAction) -> Growth {
        let lengths = mem::replace(&mut state.polled, length)..length;
        let since_last_poll = mem::replace(&mut state.last_poll, Instant::now()).elapsed();
        let is_from_sender = mem::take(&mut state.is_text_expected)
            || matches!(last_action, LastAction::Store(is_stored) if length == lengths.start + 1
                && self.console.read_at(lengths.start, &mut [0]).first().is_some_and(|&it| is_stored(it)));
        // A new spec can change which text is echo, even text that was already scanned, so the
        // search starts over. The spec is taken after the length, so it is never older than the
        // text.
        if let Some(spec) = self.typing.take_new_spec() {
            state.window = Window::new(spec).with_lines(self.lines.clone());
            state.marks.iter().for_each(|mark| state.window.add_mark(mark.clone()));
        }
        while state.window.scanned() < length {
            let (mut buffer, scanned) = ([0; 512], state.window.scanned());
            let wanted = (length - scanned).min(buffer.len() as u64) as usize;
            let text = self.console.read_at(scanned, &mut buffer[..wanted]);
            if text.is_empty() {
                break;
            }
            state.window.add_text(text, |at| {
                if at > state.last_split {
                    state.last_split = at;
                    self.split(SplitPoint::Console(at), is_from_sender && at > lengths.start);
                }
            });
        }
        self.publish(&state.window);
        Growth { lengths, is_from_sender, since_last_poll }
    }

    fn publish(&self, window: &Window) {
        self.awaits_start.store(window.awaits_start(), Relaxed);
        self.takes_benchmarks.store(window.takes_benchmarks(), Relaxed);
    }

    fn split(&self, point: SplitPoint, is_at_sender: bool) {
        if let Some(split_counts) = self.split_counts {
            split_counts(point, is_at_sender);
        }
    }
}
