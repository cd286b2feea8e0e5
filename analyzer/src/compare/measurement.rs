//! One side of a comparison: how each of its runs went, and every figure's value in each run. A side
//! has several runs if it was measured under several *schedules*, or timings of a deterministic run.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::callers::Caller;
use super::conditions::{Conditions, Flaw, Outcome};
use super::figure::{Cost, Figure, Key, Series};
use super::lines::{Line, is_edited};
use super::memory::{MemoryFigure, Parts};
use super::scalars::{self, Scalars};
use super::statistics::Confidence;
use super::work::Work;
use crate::functions::find_by_name;
use crate::query::find_event;
use crate::run::Commit;
use crate::suite::{BENCHMARK_PREFIX, Units};
use crate::support::{Error, Stacks, nearest, printable};

/// The whole run is stored like a phase, under this name.
pub const WHOLE: &str = "run";
pub const WORKLOAD: &str = "workload";
pub const PHASES: [&str; 4] = ["boot", WORKLOAD, "post", WHOLE];

pub fn benchmark_phase(name: &str) -> String {
    format!("{BENCHMARK_PREFIX}{name}")
}

/// The name of the benchmark that a phase stands for, if it does.
pub fn benchmark_of(phase: &str) -> Option<&str> {
    phase.strip_prefix(BENCHMARK_PREFIX)
}

/// How the figures were measured.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Method {
    pub arch: String,
    pub event: String,
    pub unit: String,
    pub qemu: String,
    /// What one sample weighs, or zero if every occurrence of the event is a sample.
    pub period: u64,
    pub exact: bool,
    /// Whether stacks, and so functions' totals, were counted too.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub counted_stacks: bool,
    pub deterministic: bool,
    /// The functions that were left out, as `--ignore` named them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub ignored: BTreeSet<String>,
    /// The settings of the cache model, for an event that comes from that model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Over how many schedules each figure is the mean.
    #[serde(default = "one", skip_serializing_if = "is_one")]
    pub schedules: u32,
    /// A filter picks among the samples, so even a total is an estimate.
    #[serde(skip)]
    pub(super) picks_samples: bool,
}

impl Method {
    pub fn kind_of_stacks(&self) -> &'static str {
        if self.counted_stacks { "counted stacks" } else { "sampled stacks" }
    }
}

fn one() -> u32 {
    1
}

fn is_one(count: &u32) -> bool {
    *count == 1
}

/// The figures of a phase, of a benchmark or of the whole run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PhaseFigures {
    pub total: Series,
    /// The amount that the figures are for. Later runs are scaled to the first run's.
    pub units: Option<Units>,
    /// How often a benchmark ran. A phase has zero.
    pub repeats: u64,
    /// The most by which the phase's two ends can have changed `total`.
    pub error: u64,
    /// A function that costs less than this in total may be left out.
    pub floor: u64,
    /// Each function has a series for each [`Cost`], in that order.
    pub functions: BTreeMap<String, [Series; 3]>,
    /// The first run's stacks.
    pub stacks: Stacks,
    /// Frames that weigh less than this floor are left out of `stacks`. Zero leaves out nothing.
    pub stack_floor: u64,
    /// The first run's source lines, in order. A baseline omits small functions.
    pub lines: BTreeMap<String, Vec<Line>>,
    /// The first run's calls by caller, if they were counted. A baseline omits small callers.
    pub callers: BTreeMap<String, Caller>,
    /// The work and the waiting, if instructions were counted with their stacks.
    pub work: Option<Work>,
    /// Another run had other stacks or lines than the first.
    pub(super) detail_varies: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventFigures {
    /// A folded file does not say how it was measured.
    pub method: Option<Method>,
    /// The whole run, and the phases and benchmarks that it had.
    pub phases: BTreeMap<String, PhaseFigures>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measurement {
    /// There is at least one. A baseline has one outcome, which stands for all its runs.
    pub runs: Vec<Outcome>,
    /// There is at least one. The first event is the default wherever no event is named.
    pub events: Vec<EventFigures>,
    pub scalars: Scalars,
    /// What the first run's figures of memory consist of.
    pub memory_parts: BTreeMap<Key, Parts>,
    pub commit: Option<Commit>,
    pub origin: Origin,
    /// Maps each alias of a function to the function's name in reports. A baseline has none.
    pub aliases: BTreeMap<String, String>,
}

/// Where a measurement came from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// Such as "the baseline qperf-baselines/boot.toml".
    pub name: String,
    /// Only a run has a folder and a QEMU command.
    pub folder: Option<PathBuf>,
    pub command: Vec<String>,
}

impl Origin {
    pub fn of_file(kind: &str, path: &Path) -> Self {
        let name = format!("the {kind} {}", printable(&path.to_string_lossy()));
        Self { name, ..Self::default() }
    }
}

impl Measurement {
    /// Adds the next run of the same job.
    pub fn add(&mut self, mut next: Self) {
        let count = self.runs.len();
        let [own, more] = [&*self, &next].map(|it| BTreeSet::from_iter(it.benchmark_names()));
        let odd =
            own.symmetric_difference(&more).next().map(|&name| Flaw::SometimesRuns(name.into()));
        next.runs[0].flaws.extend(odd);
        for (event, mut more) in self.events.iter_mut().zip(next.events) {
            event.method.iter_mut().for_each(|method| method.schedules += 1);
            for (name, phase) in &mut event.phases {
                phase.add(count, more.phases.remove(name).unwrap_or_default());
            }
        }
        scalars::add_run(&mut self.scalars, count, &next.scalars);
        self.runs.extend(next.runs);
    }

    /// Whether a run on a slower processor could show that the clock paces the main phase or a benchmark.
    pub fn may_be_paced(&self) -> bool {
        let phases =
            self.events.iter().flat_map(|it| it.benchmarks().map(|it| it.1).chain([it.main()]));
        phases.flat_map(|it| &it.work).any(Work::may_be_paced)
    }

    /// Finds the loops that the clock paces, from a run in which each instruction took twice as long.
    pub fn find_paced(&mut self, slower: &Self) {
        for (event, slower) in self.events.iter_mut().zip(&slower.events) {
            for (name, phase) in &mut event.phases {
                let pair = phase
                    .work
                    .as_mut()
                    .zip(slower.phases.get(name).and_then(|it| it.work.as_ref()));
                pair.into_iter().for_each(|(work, slower)| work.find_paced(slower));
            }
        }
    }

    /// How the first event was measured. A folded file does not say.
    pub fn method(&self) -> Option<&Method> {
        self.events[0].method.as_ref()
    }

    /// The first run's conditions.
    pub fn conditions(&self) -> Option<&Conditions> {
        self.runs[0].conditions.as_ref()
    }

    /// The flaws of all runs.
    pub fn flaws(&self) -> impl Iterator<Item = &Flaw> {
        self.runs.iter().flat_map(|run| &run.flaws)
    }

    /// A figure's name in reports.
    pub fn name_of(&self, key: &Key) -> String {
        printable(&key.name(self.events[0].name())).into()
    }

    /// Over how many runs each figure is the mean.
    pub fn schedules(&self) -> u32 {
        self.method().map_or(1, |method| method.schedules)
    }

    /// Whether every figure was the same in every run.
    pub fn is_steady(&self) -> bool {
        let mut phases = self.events.iter().flat_map(|event| event.phases.values());
        phases.all(PhaseFigures::is_steady) && self.scalars.values().all(|it| it.deviation() == 0)
    }

    /// The keys of each event's totals, of the guest's metrics, and of memory.
    pub fn headline_keys(&self) -> impl Iterator<Item = Key> {
        let totals = self
            .events
            .iter()
            .flat_map(|event| event.phases.keys().map(|phase| event.main_key().in_phase(phase)));
        totals.chain(
            self.scalars
                .keys()
                .filter(|key| matches!(key, Key::Metric(_)))
                .chain(self.memory_keys())
                .cloned(),
        )
    }

    /// The figures of memory that reports show unasked: all but margins, and the heap outside the main
    /// phase and the benchmarks.
    pub fn memory_keys(&self) -> impl Iterator<Item = &Key> {
        let is_shown =
            |phase| phase == self.events[0].main_phase() || benchmark_of(phase).is_some();
        self.scalars.keys().filter(move |key| {
            key.memory().is_some_and(|it| it != MemoryFigure::Margin)
                && key.phase().is_none_or(is_shown)
        })
    }

    /// The key under which this side has the figure that a user means by `wanted`. The error has
    /// the names that may have been meant.
    pub fn find(&self, wanted: &Key) -> Result<Key, Vec<String>> {
        let owned = |names: Vec<&str>| Vec::from_iter(names.into_iter().map(String::from));
        let mut key = wanted.clone();
        if let (Key::Function { name, .. }, Some((_, phase))) = (&mut key, self.phase_of(wanted)) {
            let names = phase.functions.keys().map(String::as_str);
            *name =
                find_by_name(self.aliases.get(name).unwrap_or(name), names).map_err(owned)?.into();
        }
        self.figure(&key).map(|_| key).ok_or_else(|| {
            let names = Vec::from_iter(self.scalars.keys().map(|it| it.name("")));
            owned(nearest(&wanted.name(""), names.iter().map(String::as_str)))
        })
    }

    /// The figure under `key`. A function that did not run in the phase has the figure zero.
    pub fn figure(&self, key: &Key) -> Option<Figure> {
        match key {
            Key::Total { .. } => self.phase_of(key).map(|(method, it)| it.total_figure(method)),
            Key::Function { name, cost, .. } => {
                self.phase_of(key).map(|(method, it)| it.function_figure(name, *cost, method))
            }
            Key::Waiting { phase } => {
                let work = self.events.iter().find_map(|it| it.phases.get(phase)?.work.as_ref())?;
                Some(work.waiting().figure(Confidence::Single))
            }
            _ => Some(self.scalars.get(key)?.figure(Confidence::Single)),
        }
    }

    /// The figures that add up to a total: its functions' own costs. Other figures have no parts.
    pub fn parts(&self, key: &Key) -> Vec<Key> {
        let (Key::Total { event, phase }, Some((_, figures))) = (key, self.phase_of(key)) else {
            return Vec::new();
        };
        let part = |name: &String| {
            let (event, phase, name) = (event.clone(), phase.clone(), name.clone());
            Key::Function { event, phase, name, cost: Cost::Own }
        };
        figures.functions.keys().map(part).collect()
    }

    /// Whether a function's source is known to differ from that of an `earlier` side.
    pub fn has_edited(&self, key: &Key, earlier: &Self) -> bool {
        let [old, new] =
            [earlier, self].map(|side| side.phase_of(key)?.1.lines.get(key.function()?));
        old.zip(new).is_some_and(|(old, new)| is_edited(old, new))
    }

    /// Whether a function ran only as a part of its callers.
    pub fn is_inlined(&self, key: &Key) -> bool {
        self.costs(key).is_some_and(|[own, itself, _]| own.mean() == 0 && itself.mean() > 0)
    }

    /// The event that a user means by `wanted`, or the first.
    pub fn event(&self, wanted: Option<&str>) -> Result<&EventFigures, Error> {
        let names: Vec<_> = self.events.iter().map(EventFigures::name).collect();
        Ok(&self.events[wanted.map_or(Ok(0), |wanted| find_event(wanted, &names))?])
    }

    /// Drops all events but one. A folded file does not name its event, and stays as it is.
    pub fn only(self, wanted: &str) -> Result<Self, Error> {
        let wanted = self.method().map(|_| wanted);
        Ok(Self { events: vec![self.event(wanted)?.clone()], ..self })
    }

    /// The measurement of a folded file, which has one event and only the whole run.
    pub fn of_stacks(stacks: Stacks) -> Self {
        let mut costs = BTreeMap::<&str, [u64; 3]>::new();
        for (&row, &weight) in &stacks.weights {
            let path = stacks.path(row);
            for &name in BTreeSet::from_iter(&path) {
                costs.entry(name).or_default()[Cost::Total as usize] += weight;
            }
            let leaf = costs.entry(path.last().unwrap_or(&"")).or_default();
            leaf[Cost::Own as usize] += weight;
            leaf[Cost::Itself as usize] += weight;
        }
        let functions = costs.into_iter().map(|(name, it)| (name.into(), it.map(Series::from)));
        let (total, functions) = (stacks.weights.values().sum::<u64>().into(), functions.collect());
        let whole = PhaseFigures { total, functions, stacks, ..PhaseFigures::default() };
        let event = EventFigures { method: None, phases: [(WHOLE.into(), whole)].into() };
        Self { runs: vec![Outcome::default()], events: vec![event], ..Self::default() }
    }

    fn costs(&self, key: &Key) -> Option<&[Series; 3]> {
        self.phase_of(key)?.1.functions.get(key.function()?)
    }

    fn phase_of(&self, key: &Key) -> Option<(Option<&Method>, &PhaseFigures)> {
        let (Key::Total { event, phase } | Key::Function { event, phase, .. }) = key else {
            return None;
        };
        let event = self.events.iter().find(|it| it.name() == event)?;
        Some((event.method.as_ref(), event.phases.get(phase)?))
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

    /// The key of the main phase's total.
    pub fn main_key(&self) -> Key {
        Key::Total { event: self.name().into(), phase: self.main_phase().into() }
    }

    pub fn main(&self) -> &PhaseFigures {
        &self.phases[self.main_phase()]
    }
}

impl PhaseFigures {
    /// Whether every count and every stack was the same in every run.
    pub fn is_steady(&self) -> bool {
        let mut all = self.functions.values().flatten().chain([&self.total]);
        !self.detail_varies && all.all(|series| series.deviation() == 0)
    }

    /// The total with its error. That is a sampling error if a filter picked among the samples, and
    /// otherwise only the uncertainty of where the phase starts and ends.
    pub(super) fn total_figure(&self, method: Option<&Method>) -> Figure {
        let figure = self.total.figure(Confidence::Single);
        match method.filter(|it| it.picks_samples && !it.exact) {
            Some(method) => {
                Figure { variance: figure.value as f64 * method.period as f64, ..figure }
            }
            None => Figure { bound: self.error, ..figure },
        }
    }

    pub(super) fn function_figure(
        &self,
        name: &str,
        cost: Cost,
        method: Option<&Method>,
    ) -> Figure {
        let (period, is_exact, runs) =
            method.map_or((0, false, 1), |it| (it.period, it.exact, it.schedules));
        let mut figure = match self.functions.get(name) {
            Some(costs) => costs[cost as usize].figure(Confidence::OneOfMany),
            // A function that a baseline left out cost anything up to its floor.
            None => {
                let zero = Series::Summary { mean: 0, deviation: 0, runs };
                Figure { bound: self.floor, ..zero.figure(Confidence::OneOfMany) }
            }
        };
        match is_exact && (cost != Cost::Total || method.is_some_and(|it| it.counted_stacks)) {
            true => figure.bound = figure.bound.saturating_add(self.error),
            false => figure.variance = figure.value as f64 * period as f64,
        }
        figure
    }

    /// Adds the run that follows `count` others. A function costs zero in a run that lacks it.
    fn add(&mut self, count: usize, mut next: Self) {
        next.scale_to(self.units.as_ref());
        self.total.push_at(count, next.total.mean());
        self.error = self.error.max(next.error);
        self.work = self.work.take().zip(next.work).map(|(mut work, next)| {
            work.add(next);
            work
        });
        self.detail_varies |= self.stacks != next.stacks || self.lines != next.lines;
        next.functions.keys().for_each(|name| _ = self.functions.entry(name.clone()).or_default());
        for (name, costs) in &mut self.functions {
            for (index, series) in costs.iter_mut().enumerate() {
                series.push_at(count, next.functions.get(name).map_or(0, |it| it[index].mean()));
            }
        }
    }
}
