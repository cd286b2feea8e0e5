//! Sorts exact counts, the per-instruction counters of `--exact`, into phases. The plugin writes them
//! out only at each [`SplitPoint`], so a phase boundary anywhere else makes the counts unusable.

use std::collections::BTreeMap;

use qperf_format::recording::{Counts, PathCounts, SplitPoint};

use super::path_counts::CountsByPath;
use super::places::{PlaceId, Places};
use crate::window::{Phase, Window};

/// Why a recording's exact counts would give wrong figures.
#[derive(Clone, Copy, Debug)]
pub enum UnusableCounts {
    Incomplete,
    SplitElsewhere,
    /// The options filter by something that the counts do not record, such as time.
    Filtered,
    /// The functions to ignore made calls, and the plugin did not follow those calls.
    CallsNotWatched,
}

/// How often an instruction ran.
#[derive(Clone, Copy, Default)]
pub struct Executions {
    pub all: u64,
    /// How many of the executions were in a callee of a function that `--ignore` named while recording.
    pub beneath_ignored: u64,
}

impl std::ops::AddAssign for Executions {
    fn add_assign(&mut self, other: Self) {
        self.all = self.all.saturating_add(other.all);
        self.beneath_ignored = self.beneath_ignored.saturating_add(other.beneath_ignored);
    }
}

pub type CountsByPlace = BTreeMap<(Phase, PlaceId), Executions>;

pub struct PhasedCounts {
    pub(super) phase: Phase,
    /// The phase boundaries still to come, last first, each with the phase that follows.
    awaited: Vec<(SplitPoint, Phase)>,
    counts: CountsByPlace,
    /// These take the place of `counts` where the plugin followed calls.
    pub by_path: Option<CountsByPath>,
    /// The phase of `--only`.
    only: Option<Phase>,
    /// How often the counts were split a few instructions after the guest printed a start or stop text.
    pub late_splits: u64,
    /// For a benchmark, whether the counts were not split at some edge of the suite.
    pub(super) has_missed_edge: bool,
}

impl PhasedCounts {
    pub(super) fn new(window: &Window, only: Option<Phase>) -> Self {
        let mut awaited = vec![(SplitPoint::End, Phase::Post)];
        awaited.extend(window.stop.iter().map(|stop| (stop.point, Phase::Post)));
        awaited.extend(window.start.iter().map(|start| (start.point, Phase::Workload)));
        let starts_at_reset = window.has_workload() && window.start.is_none();
        let phase = if starts_at_reset { Phase::Workload } else { Phase::Boot };
        Self { phase, awaited, only, ..Self::undivided() }
    }

    /// Counts that the caller assigns to phases, as for a benchmark.
    pub(super) fn undivided() -> Self {
        let (awaited, counts, by_path, only, late_splits, has_missed_edge) = Default::default();
        Self { phase: Phase::Boot, awaited, counts, by_path, only, late_splits, has_missed_edge }
    }

    pub(super) fn add(&mut self, counts: &Counts, places: &mut Places) {
        let is_recorded = self.only.is_none_or(|only| only == self.phase);
        for instruction in if is_recorded { &counts.instructions[..] } else { &[] } {
            let place = places.of_location(instruction.location, instruction.mode);
            *self.counts.entry((self.phase, place)).or_default() +=
                Executions { all: instruction.count, beneath_ignored: instruction.beneath_ignored };
        }
        if let Some((point, next)) = self.awaited.pop_if(|(point, _)| Some(*point) == counts.until)
        {
            self.phase = next;
            self.note_split(point, counts);
        }
    }

    pub(super) fn note_split(&mut self, point: SplitPoint, counts: &Counts) {
        self.late_splits +=
            u64::from(matches!(point, SplitPoint::Console(_)) && !counts.is_at_sender);
    }

    /// Adds up equal counts by path. Calls repeat only in a run `with_benchmarks`, which is split often.
    pub(super) fn merge(&mut self, with_benchmarks: bool) {
        if let Some(by_path) = &mut self.by_path {
            by_path.costs.merge();
            if with_benchmarks {
                by_path.calls.merge();
            }
        }
    }

    pub(super) fn add_by_path(&mut self, counts: &PathCounts, places: &mut Places) {
        let by_path = self.by_path.get_or_insert_default();
        if self.only.is_none_or(|only| only == self.phase) {
            by_path.add(counts, self.phase, places);
        }
    }

    /// The counts, if every boundary was reached. `is_whole` says that the recording lost nothing.
    pub fn checked(&self, is_whole: bool) -> Result<&CountsByPlace, UnusableCounts> {
        match self.awaited[..] {
            [] if is_whole && self.has_missed_edge => Err(UnusableCounts::SplitElsewhere),
            [] if is_whole => Ok(&self.counts),
            [] | [_] => Err(UnusableCounts::Incomplete),
            _ => Err(UnusableCounts::SplitElsewhere),
        }
    }
}
