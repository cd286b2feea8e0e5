//! Sorts exact counts into phases. They can be cut only where the plugin cut them.

use std::collections::BTreeMap;

use qperf_format::recording::{Counts, SplitPoint};

use super::places::{PlaceId, Places};
use crate::window::{Phase, Window};

/// Why a recording's exact counts would give wrong figures.
#[derive(Clone, Copy, Debug)]
pub enum UnusableCounts {
    Incomplete,
    CutElsewhere,
    /// Only some of the samples were asked for.
    Filtered,
    /// The functions to ignore made calls, which were not watched.
    CallsNotWatched,
}

/// How often an instruction ran.
#[derive(Clone, Copy, Default)]
pub struct Runs {
    pub all: u64,
    /// The part of them that was beneath a call which a function made that the run ignored.
    pub beneath_ignored: u64,
}

impl std::ops::AddAssign for Runs {
    fn add_assign(&mut self, other: Self) {
        self.all = self.all.saturating_add(other.all);
        self.beneath_ignored = self.beneath_ignored.saturating_add(other.beneath_ignored);
    }
}

pub struct PhasedCounts {
    phase: Phase,
    /// The cuts still to come, last first, each with the phase that follows it.
    awaited: Vec<(SplitPoint, Phase)>,
    counts: BTreeMap<(Phase, PlaceId), Runs>,
    /// The one phase that was recorded.
    only: Option<Phase>,
    /// A cut at console text came some instructions after the one that sent it.
    pub has_late_cut: bool,
}

impl PhasedCounts {
    pub(super) fn new(window: &Window, only: Option<Phase>) -> Self {
        let boundaries = [(&window.stop, Phase::Post), (&window.start, Phase::Workload)];
        let cuts = boundaries
            .into_iter()
            .filter_map(|(boundary, next)| Some((boundary.as_ref()?.point, next)));
        let awaited = [(SplitPoint::End, Phase::Post)].into_iter().chain(cuts).collect();
        let starts_at_reset = window.has_workload() && window.start.is_none();
        Self {
            phase: if starts_at_reset { Phase::Workload } else { Phase::Boot },
            awaited,
            counts: BTreeMap::new(),
            only,
            has_late_cut: false,
        }
    }

    pub(super) fn add(&mut self, counts: &Counts, places: &mut Places) {
        let is_recorded = self.only.is_none_or(|only| only == self.phase);
        for instruction in counts.instructions.iter().filter(|_| is_recorded) {
            let place = places.of_location(instruction.location, instruction.mode);
            *self.counts.entry((self.phase, place)).or_default() +=
                Runs { all: instruction.count, beneath_ignored: instruction.beneath_ignored };
        }
        if let Some((cut, next)) = self.awaited.pop_if(|(cut, _)| Some(*cut) == counts.until) {
            self.phase = next;
            self.has_late_cut |= matches!(cut, SplitPoint::Console(_)) && !counts.is_at_sender;
        }
    }

    /// `is_whole` says that the recording lost nothing.
    pub fn checked(
        &self,
        is_whole: bool,
    ) -> Result<&BTreeMap<(Phase, PlaceId), Runs>, UnusableCounts> {
        match self.awaited[..] {
            [] if is_whole => Ok(&self.counts),
            [] | [_] => Err(UnusableCounts::Incomplete),
            _ => Err(UnusableCounts::CutElsewhere),
        }
    }
}
