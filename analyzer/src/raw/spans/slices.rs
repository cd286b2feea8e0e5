//! Stores single timed spans for the Perfetto timeline, which calls them slices. If there are too many,
//! the workload's are preferred, and then the longest. A caller outlasts its callees, so it stays too.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use itertools::Itertools;
use qperf_format::recording::Span;

use crate::raw::places::Places;

/// How many slices are stored of each kind: calls, tasks' time slices and traps.
pub const MAX_SLICES: usize = 50_000;

/// One span. The fields are ordered so that the least slice is the first to be evicted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slice {
    is_in_workload: bool,
    pub elapsed_nanos: u64,
    start: Reverse<u64>,
    /// The plugin's number for the task.
    pub context: u64,
    pub cpu: Option<u32>,
    pub subject: u8,
    pub key: u64,
    pub instructions: u64,
    pub is_unfinished: bool,
    /// An index into [`Places::tasks`].
    pub task: Option<u32>,
}

impl Slice {
    pub fn nanos(&self) -> Range<u64> {
        self.start.0..self.start.0.saturating_add(self.elapsed_nanos)
    }
}

#[derive(Default)]
pub struct Slices {
    kept: BinaryHeap<Reverse<Slice>>,
    pub left_out: u64,
}

impl Slices {
    pub fn add(&mut self, span: &Span, is_in_workload: bool, places: &mut Places) {
        let slice = Slice {
            is_in_workload,
            elapsed_nanos: span.elapsed_nanos,
            start: Reverse(span.start_nanos),
            context: span.context,
            cpu: span.sample.cpu,
            subject: span.subject,
            key: span.key,
            instructions: span.instructions,
            is_unfinished: span.is_unfinished,
            task: None,
        };
        if self.kept.len() >= MAX_SLICES {
            self.left_out += 1;
            if self.kept.peek().is_some_and(|least| slice <= least.0) {
                return;
            }
            self.kept.pop();
        }
        self.kept.push(Reverse(Slice { task: places.task(&span.sample), ..slice }));
    }

    /// The slices in the order of their starts, each before the slices that it contains.
    pub fn in_order(&self) -> Vec<Slice> {
        self.kept.iter().map(|it| it.0).sorted_by_key(|&it| (it.start.0, Reverse(it))).collect()
    }
}
