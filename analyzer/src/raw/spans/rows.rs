//! Adds up timed spans: traced calls, and waits for and holds of locks. Spans with the same
//! [`RowKey`] share a [`Row`], which stores their distributions and the few slowest spans.

use std::cmp::Reverse;

use qperf_format::recording::{Moment, Span, SpanKind};
use qperf_format::timing::{MAX_KEYS, SLOWEST_KEPT};
use rustc_hash::{FxHashMap, FxHashSet};

use super::distribution::Distribution;
use crate::raw::places::Places;
use crate::support::Map;
use crate::window::Phase;

/// How many locks of one `--lock` pair of functions get their own rows.
pub const MAX_LOCKS: usize = 16_384;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RowKey {
    pub phase: Phase,
    pub kind: SpanKind,
    /// The index of the traced function, or of the pair of lock functions.
    pub subject: u8,
    /// The call's key or the lock's address. `None` collects those beyond `MAX_KEYS` or `MAX_LOCKS`.
    pub key: Option<u64>,
    /// The index of the stack, in a run that kept the stack of every span.
    pub stack: Option<u32>,
}

impl RowKey {
    /// Whether the row is of a traced function, and not of a lock.
    pub fn is_call(&self) -> bool {
        self.kind == SpanKind::Call
    }
}

/// One of the slowest spans of a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SlowSpan {
    pub instructions: u64,
    pub elapsed_nanos: u64,
    pub start_nanos: u64,
    pub host_micros: u64,
    pub moment: Moment,
    pub cpu: Option<u32>,
    /// The task and the stack are indexes into [`Places`].
    pub task: Option<u32>,
    pub stack: Option<u32>,
}

#[derive(Clone, Default)]
pub struct Row {
    pub instructions: Distribution,
    pub elapsed: Distribution,
    /// For a lock, the instructions of the tasks that waited or held, where the recording has those.
    pub own: Distribution,
    pub unfinished: u64,
    /// The slowest spans by instructions, and the slowest by time. Each list starts with its slowest.
    pub slowest: [Vec<SlowSpan>; 2],
}

impl Row {
    pub fn merge(&mut self, other: &Self) {
        self.instructions.merge(&other.instructions);
        self.elapsed.merge(&other.elapsed);
        self.own.merge(&other.own);
        self.unfinished += other.unfinished;
        for (measure, slowest) in other.slowest.iter().enumerate() {
            slowest.iter().for_each(|&slow| self.insert_slow(measure, slow));
        }
    }

    /// The spans with the most instructions, and then any others with the longest times.
    pub fn all_slowest(&self) -> impl Iterator<Item = &SlowSpan> {
        let [by_instructions, by_time] = &self.slowest;
        by_instructions.iter().chain(by_time.iter().filter(|it| !by_instructions.contains(it)))
    }

    /// `measure` is an index into `slowest`: 0 for instructions, and 1 for time.
    fn insert_slow(&mut self, measure: usize, slow: SlowSpan) {
        let list = &mut self.slowest[measure];
        list.push(slow);
        let size = |it: &SlowSpan| [it.instructions, it.elapsed_nanos][measure];
        list.sort_by_key(|it| (Reverse(size(it)), it.stack.is_none(), it.start_nanos));
        list.truncate(SLOWEST_KEPT);
    }

    /// Whether the span belongs among the slowest. Of equally slow spans, those with a stack win.
    fn is_among_slowest(&self, measure: usize, span: &Span) -> bool {
        let Some(last) = self.slowest[measure].get(SLOWEST_KEPT - 1) else { return true };
        let size = [span.instructions, span.elapsed_nanos][measure];
        let least = [last.instructions, last.elapsed_nanos][measure];
        (size, !span.sample.stack.is_empty()) > (least, last.stack.is_some())
    }
}

#[derive(Default)]
pub struct Rows {
    pub all: Map<RowKey, Row>,
    /// The keys that have their own rows, by [`RowKey::is_call`] and [`RowKey::subject`].
    keys: FxHashMap<(bool, u8), FxHashSet<u64>>,
}

impl Rows {
    pub fn add(&mut self, span: &Span, phase: Phase, has_all_stacks: bool, places: &mut Places) {
        let (is_call, sample) = (span.kind == SpanKind::Call, &span.sample);
        let keys = self.keys.entry((is_call, span.subject)).or_default();
        if keys.len() < if is_call { MAX_KEYS } else { MAX_LOCKS } {
            keys.insert(span.key);
        }
        let stack_in =
            |places: &mut Places| (!sample.stack.is_empty()).then(|| places.stack(sample));
        let key = keys.get(&span.key).copied();
        let stack = if has_all_stacks { stack_in(places) } else { None };
        let row_key = RowKey { phase, kind: span.kind, subject: span.subject, key, stack };
        let row = self.all.entry(row_key).or_default();
        if span.is_unfinished {
            row.unfinished += 1;
            return;
        }
        let add = if is_call { Distribution::add } else { Distribution::add_to_totals };
        add(&mut row.instructions, span.instructions);
        add(&mut row.elapsed, span.elapsed_nanos);
        span.own_instructions.into_iter().for_each(|own| row.own.add_to_totals(own));
        for measure in 0..row.slowest.len() {
            if row.is_among_slowest(measure, span) {
                let slow = SlowSpan {
                    instructions: span.instructions,
                    elapsed_nanos: span.elapsed_nanos,
                    start_nanos: span.start_nanos,
                    host_micros: span.host_micros,
                    moment: sample.moment,
                    cpu: sample.cpu,
                    task: places.task(sample),
                    stack: stack_in(places),
                };
                row.insert_slow(measure, slow);
            }
        }
    }
}
