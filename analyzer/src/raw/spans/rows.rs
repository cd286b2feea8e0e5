//! The calls of traced functions and of locks, with equal ones added up.

use std::cmp::Reverse;

use indexmap::IndexMap;
use qperf_format::recording::{Moment, Span, SpanKind};
use qperf_format::timing::SLOWEST_KEPT;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::distribution::Distribution;
use crate::raw::places::Places;
use crate::window::Phase;

/// How many keys of one function are told apart.
pub const MAX_KEYS: usize = 1024;
/// The same for the locks of one pair.
pub const MAX_LOCKS: usize = 16_384;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RowKey {
    pub phase: Phase,
    pub kind: SpanKind,
    pub subject: u8,
    /// `None` for those that came when no more could be told apart.
    pub key: Option<u64>,
    /// Set where every span has its stack.
    pub stack: Option<u32>,
}

impl RowKey {
    /// Whether it is of a traced function, and not of a lock.
    pub fn is_call(&self) -> bool {
        self.kind == SpanKind::Call
    }
}

/// One of the slowest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Slow {
    pub instructions: u64,
    pub elapsed_nanos: u64,
    pub start_nanos: u64,
    pub host_micros: u64,
    pub moment: Moment,
    pub cpu: Option<u32>,
    /// Indexes into the places' tasks and stacks.
    pub task: Option<u32>,
    pub stack: Option<u32>,
}

#[derive(Clone, Default)]
pub struct Row {
    pub instructions: Distribution,
    pub elapsed: Distribution,
    pub unfinished: u64,
    /// By instructions, and by time. The slowest is first.
    pub slowest: [Vec<Slow>; 2],
}

impl Row {
    pub fn merge(&mut self, other: &Self) {
        self.instructions.merge(&other.instructions);
        self.elapsed.merge(&other.elapsed);
        self.unfinished += other.unfinished;
        for (measure, slowest) in other.slowest.iter().enumerate() {
            slowest.iter().for_each(|&slow| self.enter(measure, slow));
        }
    }

    /// Those with the most instructions, then the others with the longest times.
    pub fn all_slowest(&self) -> impl Iterator<Item = &Slow> {
        let [by_instructions, by_time] = &self.slowest;
        by_instructions.iter().chain(by_time.iter().filter(|it| !by_instructions.contains(it)))
    }

    fn enter(&mut self, measure: usize, slow: Slow) {
        let list = &mut self.slowest[measure];
        list.push(slow);
        list.sort_by_key(|it| {
            (
                Reverse([it.instructions, it.elapsed_nanos][measure]),
                it.stack.is_none(),
                it.start_nanos,
            )
        });
        list.truncate(SLOWEST_KEPT);
    }

    /// Of equal spans, only the first few have their stacks.
    fn may_enter(&self, measure: usize, span: &Span) -> bool {
        self.slowest[measure].get(SLOWEST_KEPT - 1).is_none_or(|last| {
            let bar = ([last.instructions, last.elapsed_nanos][measure], last.stack.is_some());
            ([span.instructions, span.elapsed_nanos][measure], !span.sample.stack.is_empty()) > bar
        })
    }
}

#[derive(Default)]
pub struct Rows {
    pub all: IndexMap<RowKey, Row, FxBuildHasher>,
    /// By whether it is of a traced function, and by its index, each subject's keys.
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
        let (key, stack) =
            (keys.get(&span.key).copied(), has_all_stacks.then(|| stack_in(places)).flatten());
        let row = self
            .all
            .entry(RowKey { phase, kind: span.kind, subject: span.subject, key, stack })
            .or_default();
        if span.is_unfinished {
            row.unfinished += 1;
            return;
        }
        let add = if is_call { Distribution::add } else { Distribution::add_to_totals };
        add(&mut row.instructions, span.instructions);
        add(&mut row.elapsed, span.elapsed_nanos);
        for measure in 0..row.slowest.len() {
            if row.may_enter(measure, span) {
                let Span { instructions, elapsed_nanos, start_nanos, host_micros, .. } = *span;
                let (task, stack) =
                    (sample.task.as_ref().map(|it| places.task(it)), stack_in(places));
                let (moment, cpu) = (sample.moment, sample.cpu);
                row.enter(
                    measure,
                    Slow {
                        instructions,
                        elapsed_nanos,
                        start_nanos,
                        host_micros,
                        moment,
                        cpu,
                        task,
                        stack,
                    },
                );
            }
        }
    }
}
