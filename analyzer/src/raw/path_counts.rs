//! Adds up one event's exact counts by call path. The paths themselves are in [`Places`], which all
//! events share.

use std::collections::BTreeMap;

use qperf_format::address::Location;
use qperf_format::arch::Mode;
use qperf_format::recording::{Difference, PathCount, PathCounts, TaskDetail};

use super::context::Context;
use super::places::{PlaceId, Places};
use crate::support::{Table, insert, intern};
use crate::window::Phase;

/// A count's context is an index into `contexts`, and its code is one into [`Places::code`].
#[derive(Default)]
pub struct CountsByPath {
    pub contexts: Table<Context>,
    pub costs: Sums,
    pub calls: Sums,
    pub task_detail: TaskDetail,
    /// For each phase, how the counted stacks compare with the walked ones.
    pub agreements: [Agreement; 3],
}

#[derive(Default)]
pub struct Agreement {
    pub same: u64,
    pub same_so_far: u64,
    /// The samples in which a frame had one caller in the counted stack, and another in the walked.
    pub differences: BTreeMap<[Option<PlaceId>; 3], u64>,
}

/// Counts, among which equal ones are added up whenever the list has doubled.
#[derive(Default)]
pub struct Sums {
    pub all: Vec<PathCount>,
    distinct: usize,
}

impl Sums {
    fn extend(&mut self, counts: impl Iterator<Item = PathCount>) {
        const FEWEST_TO_MERGE: usize = 1 << 23;
        self.all.extend(counts);
        if self.all.len() >= FEWEST_TO_MERGE.max(2 * self.distinct) {
            self.merge();
        }
    }

    /// Sorts the counts by path and context, and adds up equal ones.
    pub(super) fn merge(&mut self) {
        self.all
            .sort_unstable_by_key(|it| (u64::from(it.path) << 32 | u64::from(it.context), it.code));
        self.all.dedup_by(|next, kept| {
            let is_same = PathCount { count: kept.count, ..*next } == *kept;
            kept.count = kept.count.saturating_add(if is_same { next.count } else { 0 });
            is_same
        });
        self.distinct = self.all.len();
    }
}

impl CountsByPath {
    pub(super) fn add(&mut self, record: &PathCounts, phase: Phase, places: &mut Places) {
        let code = Vec::from_iter(record.code.iter().map(|it| places.of_instructions(it)));
        let tasks =
            record.contexts.iter().map(|(_, task)| Some(intern(&mut places.tasks, task.as_ref()?)));
        let (tasks, mut contexts) =
            (Vec::from_iter(tasks), vec![[None; Mode::ALL.len()]; record.contexts.len()]);
        for (sums, counts) in [(&mut self.costs, &record.costs), (&mut self.calls, &record.calls)] {
            sums.extend(counts.iter().map(|count| {
                let (index, mode) = (count.context as usize, record.code[count.code as usize].mode);
                let context =
                    Context { phase, cpu: record.contexts[index].0, mode, task: tasks[index] };
                let known = &mut contexts[index][mode as usize];
                let context = *known.get_or_insert_with(|| insert(&mut self.contexts, context));
                PathCount { context, code: code[count.code as usize], ..*count }
            }));
        }
        self.task_detail = self.task_detail.max(record.task_detail);
        let agreement = &mut self.agreements[phase as usize];
        agreement.same = agreement.same.saturating_add(record.agreement.same);
        agreement.same_so_far = agreement.same_so_far.saturating_add(record.agreement.same_so_far);
        for &(Difference { frame, counted_caller, walked_caller }, samples) in
            &record.agreement.differences
        {
            let place = |it: Option<Location>| Some(places.of_location(it?, Mode::Unknown));
            let sum = agreement
                .differences
                .entry([Some(frame), counted_caller, walked_caller].map(place))
                .or_default();
            *sum = sum.saturating_add(samples);
        }
    }
}
