//! The figures of one side of a comparison.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::conditions::Conditions;
use super::lines::Line;
use super::origin::Origin;
use crate::functions::find_by_name;
use crate::query::find_event;
use crate::run::Commit;
use crate::support::Error;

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
    /// The functions that were left out, as `--ignore` named them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub ignored: BTreeSet<String>,
    /// For an event that comes from the cache model, all that its figures depend on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Over how many schedules each figure is the mean.
    #[serde(default = "one", skip_serializing_if = "is_one")]
    pub schedules: u32,
}

fn one() -> u32 {
    1
}

fn is_one(count: &u32) -> bool {
    *count == 1
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Costs {
    pub own: u64,
    pub self_cost: u64,
    pub total: u64,
}

/// The standard deviations of a phase's figures between schedules.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Deviations {
    pub total: u64,
    /// Only those that vary.
    pub functions: BTreeMap<String, Costs>,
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
    pub deviations: Deviations,
    /// The stacks in folded form.
    pub stacks: BTreeMap<String, u64>,
    /// Frames that weigh less than this are cut off. It is zero if the stacks are whole.
    pub stack_floor: u64,
    /// By function, in the order of the source. A baseline has those of the larger functions.
    pub lines: BTreeMap<String, Vec<Line>>,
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
    /// The standard deviations between schedules of those that vary.
    pub metric_deviations: BTreeMap<String, u64>,
    /// The figures of traced calls, locks, traps and switches, and their deviations.
    pub timed: BTreeMap<String, u64>,
    pub timed_deviations: BTreeMap<String, u64>,
    /// The functions that carry the spread between schedules. A baseline has none.
    pub carriers: Vec<String>,
    /// Why the figures may be too low, which would pass for a speed-up.
    pub flaw: Option<String>,
    /// A name that both a counter and the console gave a figure, so that neither can be trusted.
    pub doubled_metric: Option<String>,
    /// The run's warnings that bear on a verdict. A baseline has none.
    pub cautions: Vec<String>,
    /// A folded file has none, nor has anything that the first release stored.
    pub conditions: Option<Conditions>,
    pub commit: Option<Commit>,
    pub origin: Origin,
    /// For each other symbol of a function, the name that it goes by. A baseline has none.
    pub aliases: BTreeMap<String, String>,
}

impl PhaseFigures {
    pub(super) fn has_whole_stacks(&self) -> bool {
        !self.stacks.is_empty() && self.stack_floor == 0
    }
}

impl Snapshot {
    pub(super) fn new(events: Vec<EventFigures>, metrics: BTreeMap<String, u64>) -> Self {
        Self {
            events,
            metrics,
            metric_deviations: BTreeMap::new(),
            timed: BTreeMap::new(),
            timed_deviations: BTreeMap::new(),
            carriers: Vec::new(),
            flaw: None,
            doubled_metric: None,
            cautions: Vec::new(),
            conditions: None,
            commit: None,
            origin: Origin::default(),
            aliases: BTreeMap::new(),
        }
    }

    /// Over how many schedules each figure is the mean.
    pub fn schedules(&self) -> u32 {
        self.events[0].method.as_ref().map_or(1, |method| method.schedules)
    }

    /// A warning, if it has several schedules and no figure differs between them.
    pub fn unshifted_warning(&self) -> Option<String> {
        let mut phases = self.events.iter().flat_map(|event| event.phases.values());
        let is_steady = phases.all(|phase| phase.deviations == Deviations::default());
        (self.schedules() > 1
            && is_steady
            && self.metric_deviations.is_empty()
            && self.timed_deviations.is_empty())
        .then(|| {
            format!(
                "all {} schedules gave the same figures in every phase, so nothing was shifted and \
                 no error was measured; a guest that heeds no timer, key, random number or second \
                 vCPU needs only one",
                self.schedules()
            )
        })
    }

    /// Makes it a snapshot of one schedule if all gave the same figures, and says whether they did.
    pub fn drop_equal_schedules(&mut self) -> bool {
        let are_equal = self.unshifted_warning().is_some();
        if are_equal {
            self.events.iter_mut().flat_map(|it| &mut it.method).for_each(|it| it.schedules = 1);
        }
        are_equal
    }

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
        let (flaw, origin) = (self.flaw.clone(), self.origin.clone());
        Self { flaw, origin, ..Self::of_stacks(self.events[0].main().stacks.clone()) }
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
        Self::new(vec![event], BTreeMap::new())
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
        find_by_name(wanted, functions.into_iter().flat_map(BTreeMap::keys).map(String::as_str))
    }
}

/// Three standard deviations.
pub(super) fn sampling_error(variance: f64) -> u64 {
    (3.0 * variance.sqrt()) as u64
}
