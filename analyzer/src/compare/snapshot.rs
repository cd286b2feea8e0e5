//! The figures of one side of a comparison.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::query::find_event;
use crate::support::{Error, nearest};

pub const WHOLE: &str = "run";
pub const WORKLOAD: &str = "workload";

/// How the figures were measured.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Method {
    pub arch: String,
    pub event: String,
    pub unit: String,
    pub qemu: String,
    /// What one sample weighs, or zero if every occurrence is one.
    pub period: u64,
    pub exact: bool,
    pub deterministic: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Costs {
    pub own: u64,
    pub self_cost: u64,
    pub total: u64,
}

/// The figures of a phase, or of the whole run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PhaseFigures {
    pub total: u64,
    /// The most by which `total` can be off.
    pub error: u64,
    /// A function that costs less than this in total may be left out.
    pub floor: u64,
    pub functions: BTreeMap<String, Costs>,
    /// The stacks in folded form. A baseline has none.
    pub stacks: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventFigures {
    /// A folded file does not say how it was measured.
    pub method: Option<Method>,
    /// The whole run, and the phases that it had.
    pub phases: BTreeMap<String, PhaseFigures>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    /// Never empty. The first is the one that is meant where no event is named.
    pub events: Vec<EventFigures>,
    /// The guest's own figures.
    pub metrics: BTreeMap<String, u64>,
    /// Why the figures may be too low, which would pass for a speed-up.
    pub flaw: Option<String>,
}

impl Snapshot {
    /// The event that a user means by `wanted`, or the first.
    pub fn event(&self, wanted: Option<&str>) -> Result<&EventFigures, Error> {
        let names: Vec<_> = self.events.iter().map(EventFigures::name).collect();
        Ok(&self.events[wanted.map_or(Ok(0), |wanted| find_event(wanted, &names))?])
    }

    /// Drops all events but one. A folded file has no name for its own, and stays as it is.
    pub fn only(self, wanted: &str) -> Result<Self, Error> {
        let wanted = Some(wanted).filter(|_| self.events[0].method.is_some());
        Ok(Self { events: vec![self.event(wanted)?.clone()], ..self })
    }

    /// What the `stack.folded` of its first event would give, for comparing with a folded file.
    pub(super) fn as_folded(&self) -> Self {
        Self { flaw: self.flaw.clone(), ..Self::of_stacks(self.events[0].main().stacks.clone()) }
    }

    pub(super) fn of_stacks(stacks: BTreeMap<String, u64>) -> Self {
        let mut functions = BTreeMap::<String, Costs>::new();
        for (stack, &weight) in &stacks {
            for name in stack.split(';').collect::<BTreeSet<_>>() {
                functions.entry(name.into()).or_default().total += weight;
            }
            let leaf =
                functions.entry(stack.rsplit(';').next().unwrap_or_default().into()).or_default();
            leaf.own += weight;
            leaf.self_cost += weight;
        }
        let total = stacks.values().sum();
        let whole = PhaseFigures { total, functions, stacks, ..PhaseFigures::default() };
        let event = EventFigures { method: None, phases: [(WHOLE.into(), whole)].into() };
        Self { events: vec![event], metrics: BTreeMap::new(), flaw: None }
    }
}

impl EventFigures {
    /// The event's name, which is empty for a folded file.
    pub fn name(&self) -> &str {
        self.method.as_ref().map_or("", |method| &method.event)
    }

    /// The workload if there is one, and otherwise the whole run.
    pub fn main_phase(&self) -> &'static str {
        if self.phases.contains_key(WORKLOAD) { WORKLOAD } else { WHOLE }
    }

    pub(super) fn main(&self) -> &PhaseFigures {
        &self.phases[self.main_phase()]
    }

    /// The function with this name, or the only one whose path ends in it. The error has the names
    /// that may have been meant.
    pub fn find_function(&self, phase: &str, wanted: &str) -> Result<&str, Vec<&str>> {
        let functions = self.phases.get(phase).map(|phase| &phase.functions);
        let names = || functions.into_iter().flat_map(BTreeMap::keys).map(String::as_str);
        let ending = format!("::{wanted}");
        let candidates: Vec<_> = names().filter(|name| name.ends_with(&ending)).collect();
        match (names().find(|&name| name == wanted), &candidates[..]) {
            (Some(name), _) | (None, &[name]) => Ok(name),
            (None, []) => Err(nearest(wanted, names())),
            _ => Err(candidates),
        }
    }
}

/// Three standard deviations.
pub(super) fn sampling_error(variance: f64) -> u64 {
    (3.0 * variance.sqrt()) as u64
}
