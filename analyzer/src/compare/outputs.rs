//! The files of a comparison.

use std::collections::BTreeMap;

use serde::Serialize;

use super::change::Change;
use super::comparison::{Comparison, EventChange};
use super::phase::{PhaseChange, Presence};
use super::snapshot::PhaseFigures;
use crate::output::page::data::{Data, Page, Tab, Track};
use crate::output::page::html;
use crate::output::{folded_name, model_note, render_flame_graph};
use crate::support::{json, printable};

pub const DIFF_NAMES: [&str; 5] =
    ["diff.md", "diff.json", "diff.svg", "diff.base.svg", "diff.html"];

/// The content of each of `DIFF_NAMES`.
pub fn diff_files(comparison: &Comparison, findings: &[String]) -> [String; 5] {
    let [new, base] = [Widths::New, Widths::Base].map(|widths| flame_graph(comparison, widths));
    let events = comparison.events.iter().map(|event| page_data(comparison, event, findings));
    let page = html(&Page { events: events.collect(), ..Page::default() });
    [comparison.markdown(findings), diff_json(comparison), new, base, page]
}

#[derive(Serialize)]
struct Diff<'a> {
    version: u32,
    #[serde(flatten)]
    first: EventEntry<'a>,
    normalized: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    schedules: Option<ScheduleCounts>,
    metrics: BTreeMap<&'a str, Figure>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    timed: BTreeMap<&'a str, Figure>,
    warnings: &'a [String],
    other_events: Vec<EventEntry<'a>>,
}

#[derive(Serialize)]
struct ScheduleCounts {
    base: u32,
    new: u32,
}

#[derive(Serialize)]
struct EventEntry<'a> {
    /// Folded files name no event.
    event: Option<&'a str>,
    unit: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    phases: Vec<PhaseEntry<'a>>,
}

#[derive(Serialize)]
struct PhaseEntry<'a> {
    name: &'a str,
    #[serde(flatten)]
    total: Figure,
    call_path: Option<Vec<&'a str>>,
    functions: Vec<FunctionEntry<'a>>,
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
            schedule_error: Some(schedule_error).filter(|&error| error > 0),
            significant: change.is_significant(),
        }
    }
}

fn event_entry(event: &EventChange) -> EventEntry<'_> {
    let phases = event.phases.iter().map(|phase| {
        let changed = phase
            .functions
            .iter()
            .filter(|f| [f.own, f.self_cost, f.total].iter().any(|c| c.delta() != 0));
        let functions = changed.map(|function| FunctionEntry {
            name: &function.name,
            presence: function.presence,
            own: function.own.into(),
            self_cost: function.self_cost.into(),
            total: function.total.into(),
        });
        let call_path = phase.causes(1).0.first().and_then(|first| phase.call_path(first));
        PhaseEntry {
            name: &phase.name,
            total: phase.total.into(),
            call_path,
            functions: functions.collect(),
        }
    });
    let name = Some(event.name.as_str()).filter(|name| !name.is_empty());
    EventEntry {
        event: name,
        unit: &event.unit,
        model: event.model.as_deref(),
        phases: phases.collect(),
    }
}

fn diff_json(comparison: &Comparison) -> String {
    let [base, new] = comparison.schedules;
    let [metrics, timed] = [&comparison.metrics, &comparison.timed]
        .map(|changes| changes.iter().map(|(name, &it)| (name.as_str(), it.into())).collect());
    json(&Diff {
        version: 1,
        first: event_entry(comparison.first()),
        normalized: comparison.is_normalized,
        schedules: (base > 1 || new > 1).then_some(ScheduleCounts { base, new }),
        metrics,
        timed,
        warnings: &comparison.warnings,
        other_events: comparison.events[1..].iter().map(event_entry).collect(),
    })
}

/// A frame has no width on the side that lacks it, so each side gets a graph.
#[derive(Clone, Copy, PartialEq)]
enum Widths {
    New,
    Base,
}

/// The stacks of the base and of the new run. If either has none, both get one for each function.
fn comparable_stacks(PhaseChange { base, new, .. }: &PhaseChange) -> [BTreeMap<String, u64>; 2] {
    let has_stacks = !base.stacks.is_empty() && !new.stacks.is_empty();
    let stacks = |side: &PhaseFigures| match has_stacks {
        true => side.stacks.clone(),
        false => {
            side.functions.iter().map(|(name, costs)| (folded_name(name), costs.own)).collect()
        }
    };
    [base, new].map(stacks)
}

fn flame_graph(comparison: &Comparison, widths: Widths) -> String {
    let PhaseChange { name, total, .. } = comparison.main();
    let [base, new] = comparable_stacks(comparison.main());
    let (colours_from, widths_from) = if widths == Widths::New { (base, new) } else { (new, base) };
    let mut columns = BTreeMap::<String, [u64; 2]>::new();
    for (column, stacks) in [colours_from, widths_from].into_iter().enumerate() {
        for (stack, weight) in stacks {
            columns.entry(stack).or_default()[column] += weight;
        }
    }
    let folded: String = columns
        .iter()
        .map(|(stack, [other, shown])| format!("{stack} {other} {shown}\n"))
        .collect();

    let mut options = inferno::flamegraph::Options::default();
    options.title = format!("{name}: {}", total.describe_with_doubt());
    options.subtitle = Some(match widths {
        Widths::New => "Widths are the new run's. Red grew, blue shrank.".into(),
        Widths::Base => {
            "Widths are the base's, so what disappeared shows. Red grew, blue shrank.".into()
        }
    });
    options.negate_differentials = widths == Widths::Base;
    options.count_name.clone_from(&comparison.first().unit);
    render_flame_graph(&folded, options)
}

fn page_data(comparison: &Comparison, event: &EventChange, findings: &[String]) -> Data {
    let main = event.main();
    let scaling = comparison.is_normalized.then(|| "the base is scaled to the new total".into());
    let schedules = comparison.schedules_note().map(|it| it + " The graph shows the first.");
    let mut data = Data {
        title: format!("{}: {}", main.name, main.total.describe_with_doubt()),
        facts: ["red grew, blue shrank".into()]
            .into_iter()
            .chain(scaling)
            .chain(schedules)
            .chain(event.model.as_deref().map(model_note))
            .collect(),
        warnings: [findings, &comparison.warnings].concat(),
        event: printable(&event.name).into(),
        unit: event.unit.clone(),
        is_diff: true,
        ..Data::default()
    };
    for phase in &event.phases {
        for (side, stacks) in comparable_stacks(phase).into_iter().enumerate() {
            let track = Track { part: phase.name.clone(), is_base: side == 0, ..Track::default() };
            let track = data.tracks.insert_full(track).0;
            for (stack, weight) in stacks {
                let node = stack.split(';').fold(0, |parent, name| {
                    let frame = data.calls.frame(&printable(name), None, false);
                    data.calls.child(parent, frame)
                });
                data.ticks.track.push(track);
                data.ticks.node.push(node);
                data.ticks.weight.push(weight);
            }
        }
        let own_changes = phase.functions.iter().map(|function| {
            (
                folded_name(&function.name),
                [function.own.delta(), function.own.error.into()].map(Some),
            )
        });
        data.tabs.push(Tab {
            name: phase.name.clone(),
            figure: phase.total.describe_with_doubt(),
            tracks: data.tracks_where(|track| track.part == phase.name),
            extra_headings: vec!["Own change", "± error"],
            extra: own_changes.collect(),
            ..Tab::default()
        });
    }
    data.main_tab.clone_from(&main.name);
    data
}
