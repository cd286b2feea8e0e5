//! Adds up the heap's changes into what was live in each phase and benchmark, by call path.

use std::collections::BTreeMap;
use std::mem;

use qperf_format::recording::{Blocks, HeapChange, HeapChanges, Mark, Moment, PathId, SplitPoint};
use rustc_hash::FxHashMap;

use crate::suite::Suite;
use crate::window::{Phase, Window};

/// Each benchmark's call paths repeat all that boot has allocated, so later benchmarks have only totals.
const BENCHMARKS_WITH_PATHS: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum HeapScope {
    Phase(Phase),
    Whole,
    Benchmark(usize),
}

/// Some blocks, in all and by the path of their allocator.
#[derive(Clone, Default)]
pub struct LiveBlocks {
    pub total: Blocks,
    pub by_path: FxHashMap<PathId, Blocks>,
}

impl LiveBlocks {
    fn add(&mut self, path: PathId, change: Blocks) {
        self.total += change;
        let sum = self.by_path.entry(path).or_default();
        *sum += change;
        if sum.count == 0 {
            self.by_path.remove(&path);
        }
    }

    fn copy_for(&self, scope: HeapScope) -> Self {
        match scope {
            HeapScope::Benchmark(BENCHMARKS_WITH_PATHS..) => {
                Self { total: self.total, ..Self::default() }
            }
            _ => self.clone(),
        }
    }
}

#[derive(Default)]
pub struct ScopeBlocks {
    pub peak: LiveBlocks,
    pub end: LiveBlocks,
    /// What the scope allocated and did not release. For a benchmark this is the sum over its runs.
    pub left: LiveBlocks,
}

#[derive(Default)]
pub struct RawHeap {
    pub scopes: BTreeMap<HeapScope, ScopeBlocks>,
    pub allocations: u64,
    /// For each path, how many of its blocks were handed out again although no release was seen.
    pub unreleased: BTreeMap<PathId, u64>,
    /// Whether an allocator that the user named was called, and never gave a block.
    pub has_barren_allocator: bool,
    live: LiveBlocks,
    /// The start of the next stretch, and the changes that were read for it so far.
    moment: Moment,
    pending: Vec<HeapChange>,
    /// The scopes that the last stretch was in, each with its run of the suite and its first stretch.
    open: Vec<(HeapScope, Option<usize>, u64)>,
}

impl RawHeap {
    pub(super) fn add(
        &mut self,
        record: HeapChanges,
        window: &Window,
        suite: &Suite,
        marks: &[Mark],
    ) {
        self.pending.extend(record.changes);
        if record.has_more {
            return;
        }
        let run = suite.run_at(self.moment);
        let benchmark = run.map(|index| (HeapScope::Benchmark(suite.runs[index].benchmark), run));
        let phase = (HeapScope::Phase(window.phase_at(self.moment)), None);
        let current =
            Vec::from_iter([(HeapScope::Whole, None), phase].into_iter().chain(benchmark));
        self.close(|it| !current.contains(&it));
        for (scope, run) in current {
            if self.open.iter().all(|it| (it.0, it.1) != (scope, run)) {
                self.open.push((scope, run, record.stretch));
            }
        }

        let changes = mem::take(&mut self.pending);
        let peak = changes
            .iter()
            .map(|it| it.at_peak.bytes)
            .fold(self.live.total.bytes, i64::saturating_add);
        for &(scope, _, first) in &self.open {
            let blocks = self.scopes.entry(scope).or_default();
            if peak > blocks.peak.total.bytes {
                blocks.peak = self.live.copy_for(scope);
                changes.iter().for_each(|it| blocks.peak.add(it.path, it.at_peak));
            }
            let own = changes.iter().filter(|it| it.allocated_in >= first);
            own.for_each(|it| blocks.left.add(it.path, it.at_end));
        }
        changes.iter().for_each(|it| self.live.add(it.path, it.at_end));
        self.allocations = self.allocations.saturating_add(record.allocations);
        self.has_barren_allocator = record.has_barren_allocator;
        for (path, count) in record.unreleased {
            let sum = self.unreleased.entry(path).or_default();
            *sum = sum.saturating_add(count);
        }
        let (console, count) = match record.until {
            Some(SplitPoint::Console(length)) => (length, 0),
            Some(SplitPoint::Mark(index)) => (
                marks.get(index as usize).map_or(0, |it| it.moment.console),
                index.saturating_add(1),
            ),
            Some(SplitPoint::End) | None => (0, 0),
        };
        (self.moment.console, self.moment.marks) =
            (self.moment.console.max(console), self.moment.marks.max(count));
    }

    /// Called when the recording has been read.
    pub(super) fn finish(&mut self) {
        self.close(|_| true);
    }

    fn close(&mut self, has_ended: impl Fn((HeapScope, Option<usize>)) -> bool) {
        for (scope, ..) in self.open.extract_if(.., |it| has_ended((it.0, it.1))) {
            self.scopes.entry(scope).or_default().end = self.live.copy_for(scope);
        }
    }
}
