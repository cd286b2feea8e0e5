//! What a job samples and times. Sampling flags that do not go together are refused here.

use std::ops::Deref;

use qperf_format::cache::CacheModel;
use qperf_format::event::{EventKind, EventSpec};
use qperf_format::timing::MAX_TIMED;

use super::cache::cache_model;
use super::events::{SampledEvent, choose_events};
use super::flags::SamplingFlags;
use crate::error::UsageError;

/// The merged sampling flags, which this dereferences to, and what follows from them.
#[derive(Clone, Debug)]
pub struct Sampling {
    flags: SamplingFlags,
    /// A run has at least one event.
    pub events: Vec<SampledEvent>,
    /// The model is there only if one of the events comes from it.
    pub cache: Option<CacheModel>,
}

impl Deref for Sampling {
    type Target = SamplingFlags;

    fn deref(&self) -> &SamplingFlags {
        &self.flags
    }
}

impl Sampling {
    /// `flags` is the merge of `given`, from the command line, and `file`, from `qperf.toml`. The
    /// `denominator` is the calls that `--per` counts.
    pub(super) fn new(
        mut flags: SamplingFlags,
        given: &SamplingFlags,
        file: &SamplingFlags,
        denominator: Option<EventSpec>,
    ) -> Result<Self, UsageError> {
        flags.deterministic = flags.is_deterministic();
        flags.memory |= !flags.allocators.is_empty();
        flags.exact |= flags.memory;
        if flags.memory
            && (flags.freq.is_some() || flags.event.iter().any(|it| it.kind == EventKind::Wall))
        {
            return Err(UsageError::MemoryWithoutCounts);
        }
        let events = choose_events(given, file, denominator, flags.exact)?;
        let has_model = events.iter().any(|it| it.event.kind.is_modelled());
        let model = has_model.then(|| cache_model(&flags.cache_levels, &flags.cycle_weight));
        let sampling = Self { flags, events, cache: model.transpose()? };
        sampling.check(given).map(|()| sampling)
    }

    /// How many runs the job has, each under its own timing.
    pub fn schedule_count(&self) -> u32 {
        self.schedules.unwrap_or(1).max(1)
    }

    /// Whether the run times calls, locks, sleeps or traps.
    pub fn is_timed(&self) -> bool {
        self.traces.len() + self.locks.len() > 0
            || self.has(EventKind::OffCpu)
            || self.has(EventKind::Trap)
    }

    pub fn has(&self, kind: EventKind) -> bool {
        self.events.iter().any(|sampled| sampled.event.kind == kind)
    }

    pub fn event_names(&self) -> Vec<&str> {
        self.events.iter().map(|sampled| sampled.event.name.as_str()).collect()
    }

    /// Refuses conflicting flags. Unused cache settings are an error only on the command line, `given`.
    fn check(&self, given: &SamplingFlags) -> Result<(), UsageError> {
        let traced = Vec::from_iter(self.traces.iter().map(|it| it.function.clone()));
        let locks = Vec::from_iter(self.locks.iter().map(|it| it.functions.join(",")));
        Err(if self.schedule_count() > 1 && self.has(EventKind::Wall) {
            UsageError::SchedulesOfWall
        } else if !given.cycle_weight.is_empty() && !self.has(EventKind::Cycles) {
            UsageError::WeightWithoutCycles
        } else if !given.cache_levels.is_empty() && self.cache.is_none() {
            UsageError::CacheWithoutMisses
        } else if traced.len().max(locks.len()) > MAX_TIMED {
            UsageError::TooManyTimed
        } else if let Some(name) = first_repeated(&traced) {
            UsageError::RepeatedTimed { flag: "--trace", name }
        } else if let Some(name) = first_repeated(&locks) {
            UsageError::RepeatedTimed { flag: "--lock", name }
        } else if self.memory && (self.only.is_some() || !self.has(EventKind::Instructions)) {
            UsageError::MemoryWithoutCounts
        } else if self.is_timed() && self.has(EventKind::Wall) {
            UsageError::WallWithTimed
        } else {
            return Ok(());
        })
    }
}

fn first_repeated(names: &[String]) -> Option<String> {
    let index = (0..names.len()).find(|&index| names[..index].contains(&names[index]))?;
    Some(names[index].clone())
}
