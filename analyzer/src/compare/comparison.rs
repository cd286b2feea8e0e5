//! A [`Comparison`] holds what changed between two measurements, which are called its sides: the
//! base and the new run. Sides whose figures do not mean the same are refused.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::Serialize;

use super::benchmark_table::{BenchmarkCell, BenchmarkTable};
use super::change::Change;
use super::description::describe;
use super::figure::Key;
use super::measurement::{
    EventFigures, Measurement, Method, WHOLE, WORKLOAD, benchmark_of, benchmark_phase,
};
use super::memory::Parts;
use super::phase::PhaseChange;
use crate::query::Options;
use crate::support::{Error, printable};

/// The most names that a warning lists.
const NAMES_SHOWN: usize = 5;

#[derive(Debug)]
pub struct EventChange {
    /// The event's name, which is empty for folded files.
    pub name: String,
    pub unit: String,
    /// The cache model's settings, if the event comes from that model.
    pub model: Option<String>,
    /// The phases that both sides have, the main one first.
    pub phases: Vec<PhaseChange>,
    /// The benchmarks that both sides have, by name.
    pub benchmarks: BTreeMap<String, PhaseChange>,
}

/// A limit that a comparison was checked against.
#[derive(Debug, Serialize)]
pub struct JudgedLimit {
    pub text: String,
    #[serde(rename = "broken")]
    pub is_broken: bool,
}

#[derive(Debug)]
pub struct Comparison {
    /// Describes the sides. Each row has a topic such as "commit", and a text for each side.
    pub compared: Vec<(&'static str, [String; 2])>,
    /// The diff's files go into the new run's folder, so the diff's page can link to the run's page.
    pub is_beside_run: bool,
    pub is_normalized: bool,
    /// How many runs each side's figures are the mean of. Each had its own *schedule*, or timing.
    pub schedules: [u32; 2],
    /// The events that both sides have, in the new run's order. Never empty.
    pub events: Vec<EventChange>,
    /// The guest's metrics, the timed figures and memory, where both sides have them. These belong to no event.
    pub scalars: BTreeMap<Key, Change>,
    /// For each figure of memory that changed, the parts that explain it.
    pub memory_causes: BTreeMap<Key, String>,
    /// The figures of memory that reports show if they changed.
    memory_keys: Vec<Key>,
    /// Every benchmark of either side, in each of `events`.
    pub benchmarks: Vec<BenchmarkCell>,
    /// If a check had several cases with benchmarks, their table, and the name of this comparison's case.
    pub all_targets: Option<(BenchmarkTable, String)>,
    pub warnings: Vec<String>,
    pub limits: Vec<JudgedLimit>,
    /// The verdict and whether it is a failure, where the limits alone do not decide it.
    pub verdict: Option<(String, bool)>,
}

impl Comparison {
    /// With `normalize`, each of the base's phases is scaled to the new run's total. A phase with an
    /// amount is always scaled to the new run's amount.
    pub fn new(base: &Measurement, new: &Measurement, normalize: bool) -> Result<Self, Error> {
        check_alike(base, new)?;
        let base = &*base.scaled_to(new);
        let filters = new.conditions().and_then(|it| Options::of_flags(&it.filters).ok());
        let style = filters.map(|options| options.symbol_style).unwrap_or_default();
        let event = |pair @ [_, new]: [&EventFigures; 2]| {
            let phase = |name: &str| PhaseChange::new(name, pair, normalize, style);
            let benchmark =
                |(name, _): (&str, _)| Some((name.into(), phase(&benchmark_phase(name))?));
            EventChange {
                name: new.name().into(),
                unit: new.method.as_ref().map_or("units", |method| &method.unit).into(),
                model: new.method.as_ref().and_then(|method| method.model.clone()),
                phases: [WORKLOAD, "boot", "post", WHOLE].into_iter().filter_map(phase).collect(),
                benchmarks: new.benchmarks().filter_map(benchmark).collect(),
            }
        };
        let scalar =
            |key: &Key| Some((key.clone(), Change::between(base.figure(key)?, new.figure(key)?)));
        let cause = |(key, parts): (&Key, _)| {
            let (_, change) = scalar(key).filter(|(_, it)| it.delta() != 0)?;
            Some((
                key.clone(),
                Parts::explain([base.memory_parts.get(key)?, parts], change.delta() > 0)?,
            ))
        };
        let metrics = [base, new].map(|it| it.scalars.keys().filter_map(metric).collect());
        let one_sided =
            [one_sided("event", [base, new].map(event_names)), one_sided("metric", metrics)];
        let comparison = Self {
            benchmarks: Vec::new(),
            all_targets: None,
            compared: describe([base, new]),
            is_beside_run: false,
            is_normalized: normalize,
            schedules: [base, new].map(Measurement::schedules),
            events: pairs(base, new).map(event).collect(),
            scalars: base.scalars.keys().filter_map(scalar).collect(),
            memory_causes: new.memory_parts.iter().filter_map(cause).collect(),
            memory_keys: new.memory_keys().cloned().collect(),
            warnings: one_sided.into_iter().flatten().collect(),
            limits: Vec::new(),
            verdict: None,
        };
        Ok(Self { benchmarks: comparison.benchmark_cells(base, new), ..comparison })
    }

    /// The table of this comparison's own benchmarks.
    pub fn benchmark_table(&self) -> BenchmarkTable {
        BenchmarkTable::new([("cost", &self.benchmarks[..])])
    }

    /// A sentence that says what the figures are, if schedules went into them.
    pub fn schedules_note(&self) -> Option<String> {
        let borrowed = "which is taken to vary as much";
        Some(match self.schedules {
            [0 | 1, 0 | 1] => return None,
            [base, new] if base == new => format!("Figures are means over {new} schedules."),
            [base, 0 | 1] => format!(
                "The base's figures are means over {base} schedules. The new run has one, {borrowed}."
            ),
            [0 | 1, new] => format!(
                "The new figures are means over {new} schedules. The base has one, {borrowed}."
            ),
            [base, new] => format!("Figures are means over {base} base and {new} new schedules."),
        })
    }

    /// The event that the graphs show.
    pub fn first(&self) -> &EventChange {
        &self.events[0]
    }

    /// The first event's main phase.
    pub fn main(&self) -> &PhaseChange {
        self.first().main()
    }

    /// The main phase's timed figures that changed significantly, by the largest factor first.
    pub fn changed_timed(&self) -> Vec<(String, Change)> {
        let is_main = |key: &Key| key.phase() == Some(&self.main().name) && key.memory().is_none();
        let changed = self.scalars.iter().filter(|(key, it)| is_main(key) && it.is_significant());
        let named = changed.map(|(key, &change)| (key.name(""), change));
        let factor =
            |it: &Change| (it.base.max(it.new) as f64 + 1.0) / (it.base.min(it.new) as f64 + 1.0);
        named.sorted_by(|a, b| factor(&b.1).total_cmp(&factor(&a.1)).then(a.0.cmp(&b.0))).collect()
    }

    /// The name, the change and the cause of each figure of memory that changed significantly, the largest first.
    pub fn changed_memory(&self) -> Vec<(String, Change, Option<&str>)> {
        let changes =
            self.memory_keys.iter().filter_map(|key| Some((key, *self.scalars.get(key)?)));
        let changed = changes
            .filter(|(_, it)| it.is_significant())
            .sorted_by_key(|(_, it)| std::cmp::Reverse(it.size()));
        changed
            .map(|(key, it)| (key.name(""), it, self.memory_causes.get(key).map(String::as_str)))
            .collect()
    }

    pub fn metrics(&self) -> impl Iterator<Item = (&str, Change)> {
        self.scalars.iter().filter_map(|(key, &change)| Some((metric(key)?, change)))
    }

    /// The change of a total or of a scalar.
    pub fn change(&self, key: &Key) -> Option<Change> {
        let Key::Total { event, phase } = key else { return self.scalars.get(key).copied() };
        Some(self.event(event)?.phase(phase)?.total)
    }

    pub fn event(&self, name: &str) -> Option<&EventChange> {
        self.events.iter().find(|event| event.name == name)
    }
}

impl EventChange {
    /// The workload if there is one, and otherwise the whole run.
    pub fn main(&self) -> &PhaseChange {
        &self.phases[0]
    }

    /// The phase with this name, or else the benchmark.
    pub fn phase(&self, name: &str) -> Option<&PhaseChange> {
        let benchmark = || self.benchmarks.get(name);
        let stored = benchmark_of(name).and_then(|it| self.benchmarks.get(it));
        stored.or_else(|| self.phases.iter().find(|phase| phase.name == name)).or_else(benchmark)
    }
}

fn metric(key: &Key) -> Option<&str> {
    if let Key::Metric(name) = key { Some(name) } else { None }
}

/// Each event that both sides have, as the base and as the new run measured it.
fn pairs<'a>(
    base: &'a Measurement,
    new: &'a Measurement,
) -> impl Iterator<Item = [&'a EventFigures; 2]> {
    new.events.iter().filter_map(|after| {
        Some([base.events.iter().find(|before| before.name() == after.name())?, after])
    })
}

/// Refuses two sides whose figures do not mean the same. A folded file is never refused.
fn check_alike(base: &Measurement, new: &Measurement) -> Result<(), Error> {
    let Some((older, newer)) = base.method().zip(new.method()) else { return Ok(()) };
    let refuse = |what: &str, [before, after]: [&str; 2], cure: &str| {
        let reason = format!("they have different {what}, {before} and {after}; {cure}");
        Err(Error::Incomparable(reason))
    };
    if older.arch != newer.arch {
        let cure = "compare runs of one architecture";
        return refuse("architectures", [&older.arch, &newer.arch], cure);
    }
    if pairs(base, new).next().is_none() {
        let [before, after] = [base, new].map(|side| event_names(side).iter().join(" + "));
        return refuse("events", [&before, &after], "record both with one --event");
    }
    if older.ignored != newer.ignored {
        let [before, after] = [older, newer].map(|method| match method.ignored.is_empty() {
            true => "none".into(),
            false => method.ignored.iter().map(|it| printable(it)).join(" + "),
        });
        let cure = "record both with the same --ignore, or save the baseline again";
        return refuse("ignored functions", [&before, &after], cure);
    }
    // Only counted stacks show the functions that an ignored one jumps to, and so leave those out.
    if older.exact == newer.exact
        && older.counted_stacks != newer.counted_stacks
        && !newer.ignored.is_empty()
    {
        let cure = "record both with this release of qperf, or save the baseline again";
        return refuse("stacks for --ignore", [older, newer].map(Method::kind_of_stacks), cure);
    }
    let model =
        |event: &EventFigures| Some(printable(event.method.as_ref()?.model.as_ref()?).into_owned());
    if let Some(pair) = pairs(base, new).find(|&[before, after]| model(before) != model(after)) {
        let [before, after] = pair.map(|event| format!("({})", model(event).unwrap_or_default()));
        let cure = "record both with the same --cache, --cycle-weight and --only, or save the baseline again";
        return refuse("cache models", [&before, &after], cure);
    }
    let kind = |event: &EventFigures| match event.method.as_ref().is_some_and(|it| it.exact) {
        true => "exact counts",
        false => "samples",
    };
    if let Some(pair) = pairs(base, new).find(|&[before, after]| kind(before) != kind(after)) {
        let of = (new.events.len() > 1).then(|| format!(" for {}", pair[1].name()));
        let what = format!("kinds of figures{}", of.unwrap_or_default());
        return refuse(&what, pair.map(kind), "record both with --exact, or both without");
    }
    Ok(())
}

fn event_names(measurement: &Measurement) -> BTreeSet<&str> {
    measurement.events.iter().map(EventFigures::name).collect()
}

/// A warning about the names that only one side has.
fn one_sided(what: &str, [base, new]: [BTreeSet<&str>; 2]) -> Option<String> {
    let names: Vec<_> = base.symmetric_difference(&new).copied().take(NAMES_SHOWN).collect();
    (!names.is_empty()).then(|| format!("only one run has the {what}(s) {}", names.join(", ")))
}
