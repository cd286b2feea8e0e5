//! The spans that a timeline shows. Of too many, it keeps the workload's first, and of those the
//! longest, so a call's callers stay for as long as it does.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use qperf_format::recording::Span;

use crate::raw::places::Places;

/// For each of calls, turns and traps.
pub const MAX_SLICES: usize = 50_000;

/// The order is that in which they are worth keeping.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slice {
    is_in_workload: bool,
    pub elapsed_nanos: u64,
    start: Reverse<u64>,
    pub context: u64,
    pub cpu: Option<u32>,
    pub subject: u8,
    pub key: u64,
    pub instructions: u64,
    pub is_unfinished: bool,
    /// An index into the places' tasks.
    pub task: Option<u32>,
}

impl Slice {
    pub fn start_nanos(&self) -> u64 {
        self.start.0
    }

    pub fn end_nanos(&self) -> u64 {
        self.start.0.saturating_add(self.elapsed_nanos)
    }
}

#[derive(Default)]
pub struct Slices {
    kept: BinaryHeap<Reverse<Slice>>,
    pub left_out: u64,
}

impl Slices {
    pub fn add(&mut self, span: &Span, is_in_workload: bool, places: &mut Places) {
        let Span { elapsed_nanos, context, subject, key, instructions, is_unfinished, .. } = *span;
        let (start, cpu, task) = (Reverse(span.start_nanos), span.sample.cpu, None);
        let slice = Slice {
            is_in_workload,
            elapsed_nanos,
            start,
            context,
            cpu,
            subject,
            key,
            instructions,
            is_unfinished,
            task,
        };
        if self.kept.len() >= MAX_SLICES {
            self.left_out += 1;
            if self.kept.peek().is_some_and(|least| slice <= least.0) {
                return;
            }
            self.kept.pop();
        }
        let task = span.sample.task.as_ref().map(|task| places.task(task));
        self.kept.push(Reverse(Slice { task, ..slice }));
    }

    /// By their starts, each before those that it contains.
    pub fn in_order(&self) -> Vec<Slice> {
        let mut slices = Vec::from_iter(self.kept.iter().map(|it| it.0));
        slices.sort_unstable_by_key(|&it| (it.start.0, Reverse(it)));
        slices
    }
}
