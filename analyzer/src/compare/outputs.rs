//! Lists the files of a comparison, and writes `diff.json`.

use std::collections::BTreeMap;

use serde::Serialize;

use super::benchmark_table::BenchmarkCell;
use super::change::Change;
use super::comparison::{Comparison, EventChange, JudgedLimit};
use super::detail::{CAUSES_SHOWN, LineChange};
use super::graph::{Widths, flame_graph};
use super::page::page;
use super::phase::{PhaseChange, Presence};
use super::reason::{Kind, Reason};
use super::scalars::tables;
use crate::support::json;

pub const DIFF_NAMES: [&str; 5] =
    ["diff.md", "diff.json", "diff.svg", "diff.base.svg", "diff.html"];

/// The content of each of `DIFF_NAMES`.
pub fn diff_files(comparison: &Comparison) -> [String; 5] {
    let [new, base] = [Widths::New, Widths::Base].map(|widths| flame_graph(comparison, widths));
    [comparison.markdown(), diff_json(comparison), new, base, page(comparison)]
}

#[derive(Serialize)]
struct Diff<'a> {
    version: u32,
    #[serde(flatten)]
    first: EventEntry<'a>,
    normalized: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    schedules: Option<BTreeMap<&'a str, u32>>,
    metrics: BTreeMap<String, Figure>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    timed: BTreeMap<String, Figure>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    memory: BTreeMap<String, Figure>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    memory_causes: BTreeMap<String, &'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    benchmarks: &'a [BenchmarkCell],
    warnings: &'a [String],
    other_events: Vec<EventEntry<'a>>,
    compared: BTreeMap<&'a str, &'a [String; 2]>,
    limits: &'a [JudgedLimit],
}

#[derive(Serialize)]
struct EventEntry<'a> {
    /// Folded files name no event.
    event: Option<&'a str>,
    unit: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    phases: Vec<PhaseEntry<'a>>,
    /// Each benchmark that both sides have, as a phase.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    benchmark_phases: Vec<PhaseEntry<'a>>,
}

#[derive(Serialize)]
struct PhaseEntry<'a> {
    name: &'a str,
    #[serde(flatten)]
    total: Figure,
    #[serde(skip_serializing_if = "Option::is_none")]
    work: Option<Figure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting: Option<Figure>,
    call_path: Option<Vec<&'a str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reasons: Vec<ReasonEntry<'a>>,
    causes: Vec<CauseEntry<'a>>,
    functions: Vec<FunctionEntry<'a>>,
}

#[derive(Serialize)]
struct ReasonEntry<'a> {
    kind: Kind,
    function: &'a str,
    callee: Option<&'a str>,
    base: u64,
    new: u64,
    entries: [u64; 2],
    change: i64,
    file: Option<&'a str>,
    line: Option<u32>,
    call_path: Vec<&'a str>,
    text: String,
}

#[derive(Serialize)]
struct CauseEntry<'a> {
    name: &'a str,
    call_path: Option<Vec<&'a str>>,
    lines: Vec<LineEntry<'a>>,
}

#[derive(Serialize)]
struct LineEntry<'a> {
    /// A source line that the change removed has no file and no number.
    file: Option<&'a str>,
    line: Option<u32>,
    text: &'a str,
    #[serde(flatten)]
    figure: Figure,
}

impl<'a> From<LineChange<'a>> for LineEntry<'a> {
    fn from(LineChange { line, is_gone, change }: LineChange<'a>) -> Self {
        let place = if is_gone { None } else { line.place.as_ref() };
        let (file, number) = place.map(|(file, number)| (file.as_str(), *number)).unzip();
        Self { file, line: number, text: &line.text, figure: change.into() }
    }
}

#[derive(Serialize)]
struct FunctionEntry<'a> {
    name: &'a str,
    presence: Presence,
    own: Figure,
    #[serde(rename = "self")]
    self_cost: Figure,
    total: Figure,
}

#[derive(Serialize)]
struct Figure {
    base: u64,
    new: u64,
    change: i64,
    percent: Option<f64>,
    error: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    schedule_error: Option<u64>,
    significant: bool,
}

impl From<Change> for Figure {
    fn from(change: Change) -> Self {
        let Change { base, new, error, schedule_error } = change;
        Self {
            base,
            new,
            change: change.delta() as i64,
            percent: change.percent(),
            error,
            schedule_error: (schedule_error > 0).then_some(schedule_error),
            significant: change.is_significant(),
        }
    }
}

fn event_entry(
    EventChange { name, unit, model, phases, benchmarks }: &EventChange,
) -> EventEntry<'_> {
    let (event, phases) = ((!name.is_empty()).then_some(name.as_str()), phases.iter());
    let benchmark_phases = benchmarks.values().map(phase_entry).collect();
    EventEntry {
        event,
        unit,
        model: model.as_deref(),
        phases: phases.map(phase_entry).collect(),
        benchmark_phases,
    }
}

fn phase_entry(phase: &PhaseChange) -> PhaseEntry<'_> {
    let functions = phase.functions.iter().map(|function| FunctionEntry {
        name: &function.name,
        presence: function.presence,
        own: function.own.into(),
        self_cost: function.self_cost.into(),
        total: function.total.into(),
    });
    let has_changed =
        |it: &FunctionEntry| [&it.own, &it.self_cost, &it.total].iter().any(|it| it.base != it.new);
    let causes = phase.causes(CAUSES_SHOWN).into_iter().map(|cause| CauseEntry {
        name: &cause.name,
        call_path: phase.call_path(cause),
        lines: phase.changed_lines(cause).into_iter().map(LineEntry::from).collect(),
    });
    let reasons = phase.reasons().into_iter().map(|reason| {
        let Reason { kind, function, callee, counts: [base, new], entries, cost, line, .. } =
            reason;
        let (file, line) =
            line.and_then(|it| it.place.as_ref()).map(|(file, line)| (&**file, *line)).unzip();
        let (call_path, text) = (phase.path_of(&reason), reason.describe(str::to_owned));
        ReasonEntry {
            kind,
            function,
            callee,
            base,
            new,
            entries,
            change: cost as i64,
            file,
            line,
            call_path,
            text,
        }
    });
    PhaseEntry {
        reasons: reasons.collect(),
        name: &phase.name,
        total: phase.total.into(),
        work: phase.work.as_ref().map(|it| it.work.into()),
        waiting: phase.work.as_ref().map(|it| it.waiting.into()),
        call_path: phase.all_causes().next().and_then(|first| phase.call_path(first)),
        causes: causes.collect(),
        functions: functions.filter(has_changed).collect(),
    }
}

fn diff_json(comparison: &Comparison) -> String {
    let [base, new] = comparison.schedules;
    let [metrics, timed, memory] =
        tables(comparison.scalars.iter().map(|(key, &it)| (key, it.into())));
    json(&Diff {
        version: 1,
        first: event_entry(comparison.first()),
        normalized: comparison.is_normalized,
        schedules: (base > 1 || new > 1).then(|| [("base", base), ("new", new)].into()),
        metrics,
        timed,
        memory,
        memory_causes: comparison
            .memory_causes
            .iter()
            .map(|(key, it)| (key.name(""), it.as_str()))
            .collect(),
        benchmarks: &comparison.benchmarks,
        warnings: &comparison.warnings,
        other_events: comparison.events[1..].iter().map(event_entry).collect(),
        compared: comparison.compared.iter().map(|(what, sides)| (*what, sides)).collect(),
        limits: &comparison.limits,
    })
}
