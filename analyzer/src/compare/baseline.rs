//! Writes and reads baselines. A baseline has a measurement's figures as TOML, to be committed and
//! compared with later. Each function has one sorted line, so that git shows what changed.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::call_tree::{of_outline, to_outline};
use super::callers::Caller;
use super::conditions::{Conditions, Outcome};
use super::figure::{Cost, Key, Series};
use super::lines::Line;
use super::measurement::{
    EventFigures, Measurement, Method, Origin, PhaseFigures, WHOLE, WORKLOAD, benchmark_of,
};
use super::memory::{MemoryFigure, Parts};
use super::scalars::{of_tables, tables};
use super::work::Work;
use crate::query::Options;
use crate::run::Commit;
use crate::suite::Units;
use crate::support::{Error, Stacks, StoredFormat, read_text};

pub const BASELINE_FORMAT: StoredFormat =
    StoredFormat { version: 2, max_bytes: 256 << 20, cure: "save it again" };
const VERSION_KEY: &str = "qperf-baseline";
/// Functions below one part in this many of their phase are left out, which keeps the file small.
const FLOOR_RATIO: u64 = 5000;
/// Stack frames, and the source lines of functions, below one part in this many are left out too.
const MAIN_PHASE_DETAIL_RATIO: u64 = 1000;
const OTHER_PHASE_DETAIL_RATIO: u64 = 200;
/// A figure of memory that no limit holds keeps only its large parts, since a file has thousands of symbols.
const UNLIMITED_MEMORY_RATIO: u64 = 50;
const HEADING: &str =
    "# Written by `qperf check --save-baseline`. Functions are [own, self, total].\n";

/// The baseline file. Its `method` and `phase` are those of the first event.
#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(rename = "qperf-baseline")]
    version: u32,
    commit: Option<Commit>,
    /// Version 1 has no conditions.
    conditions: Option<Conditions>,
    method: Method,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    metrics: BTreeMap<String, u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    metric_deviations: BTreeMap<String, u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    timed: BTreeMap<String, u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    timed_deviations: BTreeMap<String, u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    memory: BTreeMap<String, u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    memory_deviations: BTreeMap<String, u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    memory_parts: BTreeMap<String, Parts>,
    phase: BTreeMap<String, StoredPhase>,
    /// The other events, by name.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    event: IndexMap<String, StoredEvent>,
}

#[derive(Serialize, Deserialize)]
struct StoredEvent {
    method: Method,
    phase: BTreeMap<String, StoredPhase>,
}

#[derive(Serialize, Deserialize)]
struct StoredPhase {
    total: u64,
    units: Option<Units>,
    /// How often a benchmark ran.
    runs: Option<u64>,
    error: u64,
    floor: u64,
    /// The standard deviation of `total` between runs, if it varies.
    deviation: Option<u64>,
    #[serde(default)]
    functions: BTreeMap<String, [u64; 3]>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    deviations: BTreeMap<String, [u64; 3]>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    stacks: BTreeMap<String, u64>,
    /// In place of `stacks`, the call tree as text, without frames that weigh less than `call_floor`.
    calls: Option<String>,
    call_floor: Option<u64>,
    /// For each function, the offset, digest and cost of each source line.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    lines: BTreeMap<String, Vec<(u32, u32, u64)>>,
    /// For each function, how often it was entered, and its calls.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    callers: BTreeMap<String, (u64, Vec<StoredCallee>)>,
    work: Option<Work>,
}

/// A function's name, and for each line that calls it the digest, the calls and their cost.
type StoredCallee = (String, Vec<(u32, u64, u64)>);

/// Whether the text was written as a baseline, even if it is damaged.
pub fn is_baseline(text: &str) -> bool {
    text.lines().any(|line| line.split('=').next().map(str::trim) == Some(VERSION_KEY))
}

impl Measurement {
    /// The text of a baseline, or `None` for the measurement of a folded file. With `limited`, it is
    /// compact enough to commit: small figures are omitted, except those in that list. Without, it has
    /// every figure, and all stacks of each event's main phase.
    pub fn to_baseline(&self, limited: Option<&[Key]>) -> Option<String> {
        let mut events = self.events.iter().map(|event| StoredEvent::of(event, limited));
        let StoredEvent { method, phase } = events.next()??;
        let others = events.map(|event| event.map(|it| (it.method.event.clone(), it)));
        let scalars = self.scalars.iter().filter(|(key, _)| {
            key.phase().is_none_or(|phase| phase == self.events[0].main_phase())
                || key.memory().is_some() && key.phase().and_then(benchmark_of).is_some()
                || limited.is_none_or(|keys| keys.contains(key))
        });
        let memory_parts = scalars.clone().filter_map(|(key, series)| {
            let floor = limited.map_or(0, |keys| {
                let is_held = keys.contains(key) || key.memory() == Some(MemoryFigure::Leaks);
                let ratio = if is_held { MAIN_PHASE_DETAIL_RATIO } else { UNLIMITED_MEMORY_RATIO };
                round_down(series.mean() / ratio)
            });
            Some((key.name(""), self.memory_parts.get(key)?.above(floor)))
        });
        let memory_parts = memory_parts.collect();
        let [metrics, timed, memory] = tables(scalars.clone().map(|(key, it)| (key, it.mean())));
        let [metric_deviations, timed_deviations, memory_deviations] =
            tables(scalars.map(|(key, it)| (key, it.deviation())).filter(|it| it.1 > 0));
        let stored = Stored {
            version: if self.conditions().is_some() { BASELINE_FORMAT.version } else { 1 },
            commit: self.commit.clone(),
            conditions: self.conditions().cloned(),
            method,
            metrics,
            metric_deviations,
            timed,
            timed_deviations,
            memory,
            memory_deviations,
            memory_parts,
            phase,
            event: others.collect::<Option<_>>()?,
        };
        Some(format!("{HEADING}{}", toml::to_string(&stored).ok()?))
    }

    pub fn read_baseline(path: &Path) -> Result<Self, Error> {
        Self::parse_baseline(&read_text(path, BASELINE_FORMAT.max_bytes)?, path)
    }

    pub(super) fn parse_baseline(text: &str, path: &Path) -> Result<Self, Error> {
        let damaged = |what: &str| BASELINE_FORMAT.damaged(path, what);
        let stored: Stored = BASELINE_FORMAT.parse_toml(text, path)?;
        let Stored { commit, conditions, method, phase, event, .. } = stored;
        let runs = method.schedules;
        let filters = conditions.as_ref().and_then(|it| Options::of_flags(&it.filters).ok());
        let is_filtered = filters.is_some_and(|options| options.picks_samples());
        let events = [StoredEvent { method, phase }].into_iter().chain(event.into_values());
        let events: Option<Vec<_>> = events.map(|event| event.load(is_filtered)).collect();
        let events =
            events.ok_or_else(|| damaged("a line of its calls is not DEPTH WEIGHT NAME"))?;
        if events.iter().any(|event| !event.phases.contains_key(WHOLE)) {
            return Err(damaged("it lacks the whole run"));
        }
        if stored.version > 1 && conditions.is_none() {
            return Err(damaged("it lacks its conditions"));
        }
        let metrics = (stored.metrics, stored.metric_deviations);
        let scalars = [
            metrics,
            (stored.timed, stored.timed_deviations),
            (stored.memory, stored.memory_deviations),
        ]
        .map(|(means, spread)| {
            BTreeMap::from_iter(means.into_iter().map(|(name, mean)| {
                let deviation = spread.get(&name).copied().unwrap_or(0);
                (name, Series::Summary { mean, deviation, runs })
            }))
        });
        Ok(Self {
            runs: vec![Outcome { conditions, flaws: Vec::new() }],
            events,
            scalars: of_tables(scalars).ok_or_else(|| damaged("a figure is unknown"))?,
            memory_parts: stored
                .memory_parts
                .into_iter()
                .filter_map(|(name, it)| Some((Key::of_memory(&name)?, it)))
                .collect(),
            commit,
            origin: Origin::of_file("baseline", path),
            ..Self::default()
        })
    }
}

impl StoredEvent {
    fn of(event: &EventFigures, limited: Option<&[Key]>) -> Option<Self> {
        let phases =
            event.phases.keys().map(|name| (name.clone(), StoredPhase::of(event, name, limited)));
        Some(Self { method: event.method.clone()?, phase: phases.collect() })
    }

    fn load(self, is_filtered: bool) -> Option<EventFigures> {
        let picks_samples = is_filtered || !self.method.ignored.is_empty();
        let method = Method { picks_samples, ..self.method };
        let load = |(name, phase): (_, StoredPhase)| Some((name, phase.load(method.schedules)?));
        let phases = self.phase.into_iter().map(load).collect::<Option<_>>()?;
        Some(EventFigures { method: Some(method), phases })
    }
}

impl StoredPhase {
    fn of(event: &EventFigures, name: &str, limited: Option<&[Key]>) -> Self {
        let (figures, is_main) =
            (&event.phases[name], name == event.main_phase() || benchmark_of(name).is_some());
        let total = figures.total.mean();
        let keys = limited.unwrap_or_default().iter();
        let in_phase = Vec::from_iter(
            keys.filter(|it| it.event() == Some(event.name()) && it.phase() == Some(name)),
        );
        let is_limited = |function: &str| in_phase.iter().any(|it| it.function() == Some(function));
        // The whole run's functions would only repeat those of its phases.
        let is_redundant = name == WHOLE && event.phases.contains_key(WORKLOAD);
        let floor = limited
            .map_or(0, |_| if is_redundant { total } else { round_down(total / FLOOR_RATIO) });
        let kept = figures.functions.iter().filter(|(function, [.., total])| {
            limited.is_none() || !is_redundant && total.mean() >= floor || is_limited(function)
        });
        let each = |of: fn(&Series) -> u64| {
            kept.clone().map(move |(name, costs)| (name.clone(), costs.each_ref().map(of)))
        };
        let has_all_detail = limited.is_none() && is_main;
        let ratio = if is_main { MAIN_PHASE_DETAIL_RATIO } else { OTHER_PHASE_DETAIL_RATIO };
        let detail_floor = round_down(total / ratio).max(1);
        let call_floor = (!has_all_detail && !is_redundant).then_some(detail_floor);
        let lines = figures.lines.iter().filter_map(|(function, lines)| {
            let cost = lines.iter().map(|line| line.cost).fold(0, u64::saturating_add);
            let is_kept =
                has_all_detail || !is_redundant && cost >= detail_floor || is_limited(function);
            let stored = lines.iter().map(|it| (it.offset, it.digest, it.cost));
            is_kept.then(|| (function.clone(), stored.collect()))
        });
        let callers = figures.callers.iter().filter_map(|(function, caller)| {
            let cost = figures.functions.get(function)?[Cost::Total as usize].mean();
            let is_kept = has_all_detail
                || !is_redundant && cost >= if is_main { floor } else { detail_floor }
                || is_limited(function);
            let callees = caller.callees.iter().map(|(callee, lines)| {
                (callee.clone(), lines.iter().map(|it| (it.digest, it.calls, it.cost)).collect())
            });
            is_kept.then(|| (function.clone(), (caller.entries, callees.collect())))
        });
        Self {
            total,
            units: figures.units.clone(),
            runs: Some(figures.repeats).filter(|&it| it > 0),
            error: figures.error,
            floor,
            deviation: Some(figures.total.deviation()).filter(|&deviation| deviation > 0),
            functions: each(Series::mean).collect(),
            deviations: each(Series::deviation).filter(|it| it.1 != [0; 3]).collect(),
            stacks: if has_all_detail { figures.stacks.folded() } else { BTreeMap::new() },
            calls: call_floor.map(|floor| to_outline(&figures.stacks, floor)),
            call_floor: call_floor
                .max(Some(figures.stack_floor).filter(|&floor| floor > 0 && !is_redundant)),
            lines: lines.collect(),
            callers: callers.collect(),
            work: figures.work.as_ref().map(|work| {
                let has_limit = in_phase.iter().any(|it| it.function().is_none());
                if is_main || has_limit || limited.is_none() && !is_redundant {
                    work.clone()
                } else {
                    work.totals_alone()
                }
            }),
        }
    }

    fn load(self, runs: u32) -> Option<PhaseFigures> {
        let series = |mean, deviation| Series::Summary { mean, deviation, runs };
        let costs = |(name, means): (String, [u64; 3])| {
            let deviations = self.deviations.get(&name).copied().unwrap_or_default();
            (name, [0, 1, 2].map(|cost| series(means[cost], deviations[cost])))
        };
        let line = |(offset, digest, cost)| Line { offset, digest, cost, ..Line::default() };
        let lines =
            self.lines.into_iter().map(|(name, it)| (name, it.into_iter().map(line).collect()));
        let calling_line = |(digest, calls, cost)| Line { digest, calls, cost, ..Line::default() };
        let caller = |(name, (entries, callees)): (_, (_, Vec<StoredCallee>))| {
            let callees = callees
                .into_iter()
                .map(|(name, it)| (name, it.into_iter().map(calling_line).collect()));
            (name, Caller { entries, callees: callees.collect() })
        };
        Some(PhaseFigures {
            total: series(self.total, self.deviation.unwrap_or(0)),
            units: self.units.filter(|it| it.amount > 0),
            repeats: self.runs.unwrap_or(0),
            error: self.error,
            floor: self.floor,
            functions: self.functions.into_iter().map(costs).collect(),
            stacks: match self.calls {
                Some(outline) => of_outline(&outline)?,
                None => Stacks::from_folded(&self.stacks),
            },
            stack_floor: self.call_floor.unwrap_or(0),
            lines: lines.collect(),
            callers: self.callers.into_iter().map(caller).collect(),
            work: self.work,
            detail_varies: false,
        })
    }
}

/// Rounds down to one significant digit, so that a small change leaves the floor as it is.
fn round_down(number: u64) -> u64 {
    number - number % 10_u64.pow(number.max(1).ilog10())
}
