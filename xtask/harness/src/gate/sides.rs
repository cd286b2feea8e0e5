//! The two *sides* of a check, and the *parts* of their figures. The parts of a total are its functions'
//! own costs, and other figures have none.

use std::collections::BTreeSet;

use qperf_analyzer::internal::compare::{Change, Comparison, Key, Measurement, PhaseChange};
use qperf_analyzer::internal::run::Trigger;

pub type Part = (Key, Change);

/// A base and a change that are fit to be compared.
pub struct Sides<'a> {
    pub base: &'a Measurement,
    pub new: &'a Measurement,
    comparison: &'a Comparison,
    has_identical_main: bool,
}

impl<'a> Sides<'a> {
    pub fn new(base: &'a Measurement, new: &'a Measurement, comparison: &'a Comparison) -> Self {
        let sides = Self { base, new, comparison, has_identical_main: false };
        Self { has_identical_main: sides.is_identical(&new.events[0].main_key()), ..sides }
    }

    /// Whether the two sides did the same in the figure's benchmark, or else in the main phase.
    pub fn are_identical(&self, key: &Key) -> bool {
        match key.benchmark().and(key.phase()) {
            Some(phase) => self.is_identical(&self.new.events[0].main_key().in_phase(phase)),
            None => self.has_identical_main,
        }
    }

    /// Whether the total was counted exactly, and every function that the base lists has the same count.
    fn is_identical(&self, total: &Key) -> bool {
        // A loop that a time cuts off has the same counts until its slowdown adds up to a whole round.
        let is_timed =
            self.new.conditions().is_some_and(|it| matches!(it.stop, Some(Trigger::Time(_))));
        let work = self.phase_with_work(total).and_then(|it| it.work.as_ref());
        self.new.method().is_some_and(|method| method.exact)
            && !(is_timed && work.is_some_and(|it| it.has_edits))
            && self.change(total).is_some_and(|it| it.delta() == 0)
            && self.parts(total).all(|(_, it)| it.delta() == 0 || it.base == 0)
    }

    pub fn change(&self, key: &Key) -> Option<Change> {
        Some(Change::between(self.base.figure(key)?, self.new.figure(key)?))
    }

    /// For a figure of memory, the frames, allocations or symbols that explain its change.
    pub fn memory_cause(&self, key: &Key) -> Option<String> {
        self.comparison.memory_causes.get(key).cloned()
    }

    /// The parts of a figure that changed by more than their error.
    pub fn changed_parts(&self, key: &Key) -> Vec<Part> {
        self.parts(key).filter(|(_, change)| change.is_significant()).collect()
    }

    fn parts(&self, key: &Key) -> impl Iterator<Item = Part> {
        let keys = BTreeSet::from_iter([self.base.parts(key), self.new.parts(key)].concat());
        keys.into_iter().filter_map(|key| self.change(&key).map(|change| (key, change)))
    }

    /// The phase whose total `key` names, if both sides tell its work from its waiting.
    pub fn phase_with_work(&self, key: &Key) -> Option<&'a PhaseChange> {
        let Key::Total { event, phase } = key else { return None };
        self.comparison.event(event)?.phase(phase).filter(|it| it.work.is_some())
    }
}
