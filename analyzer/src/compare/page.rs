//! Builds the page of a comparison, `diff.html`.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};

use super::benchmark_table::{BenchmarkCell, Standing};
use super::change::Change;
use super::comparison::{Comparison, EventChange};
use super::detail::CAUSES_SHOWN;
use super::measurement::benchmark_of;
use super::phase::PhaseChange;
use crate::output::page::data::{Data, Page, SampleContext, Suite, SuiteRow, Tab};
use crate::output::page::diff::{Cause, Figure, Summary, TabChange};
use crate::output::page::html;
use crate::output::{PAGE_FILE, model_note};
use crate::support::{ROOT, printable};

const MOST_TIMED: usize = 12;
/// The verdict counts all limits, of which a suite has one for each benchmark.
const MOST_LIMITS: usize = 12;

pub fn page(comparison: &Comparison) -> String {
    let with_benchmarks = |event: &EventChange| {
        let mut whole = data(comparison, event, &Vec::from_iter(&event.phases));
        let benchmarks = event
            .changed_benchmarks()
            .into_iter()
            .chain(event.benchmarks.values())
            .unique_by(|it| &it.name);
        whole.add_benchmarks(benchmarks.map(|it| data(comparison, event, &[it])));
        whole
    };
    let events = comparison.events.iter().map(with_benchmarks).collect();
    html(&Page {
        events,
        summary: Some(summary(comparison)),
        suite: suite(comparison),
        ..Page::default()
    })
}

/// The table of benchmarks. The cells of another case lead to that case's page, which lies beside this one.
fn suite(comparison: &Comparison) -> Option<Suite> {
    let own = comparison.benchmark_table();
    let (table, case) =
        comparison.all_targets.as_ref().map_or((&own, None), |(table, case)| (table, Some(case)));
    let row = |cells: &Vec<Option<BenchmarkCell>>| {
        let first = cells.iter().flatten().next()?;
        let subject =
            [first.label(), printable(&first.unit).into()].map(|text| (text, None, "", None));
        let figures = cells.iter().zip(&table.targets).map(|(cell, target)| {
            let Some(cell) = cell else { return Default::default() };
            let class = match cell.percent {
                _ if cell.standing < Standing::New => "grew",
                Some(percent) => {
                    if percent > 0.0 {
                        "grew"
                    } else {
                        "shrank"
                    }
                }
                None => "",
            };
            let link =
                case.is_some_and(|it| it != target).then(|| format!("../{target}/diff.html"));
            (cell.text(), Some(cell.percent.unwrap_or(0.0)), class, link)
        });
        Some(SuiteRow {
            name: first.name.clone(),
            event: printable(&first.event).into(),
            cells: subject.into_iter().chain(figures).collect(),
        })
    };
    let changed = comparison.first().changed_benchmarks();
    (!own.rows.is_empty()).then(|| Suite {
        headings: table.headings().into_iter().map(String::from).collect(),
        rows: table.rows.iter().filter_map(row).collect(),
        opened: changed.first().and_then(|it| benchmark_of(&it.name)).unwrap_or_default().into(),
    })
}

fn figure(change: Change) -> Figure {
    [change.base, change.new, change.error]
}

fn summary(comparison: &Comparison) -> Summary {
    let limits = &comparison.limits;
    let broken = limits.iter().filter(|limit| limit.is_broken).count();
    let verdict = match (broken, limits.len()) {
        (_, 0) => "No limit was judged".into(),
        (0, 1) => "Passed: the limit holds".into(),
        (0, all) => format!("Passed: all {all} limits hold"),
        (_, 1) => "Failed: the limit is broken".into(),
        (1, all) => format!("Failed: 1 of {all} limits is broken"),
        (_, all) => format!("Failed: {broken} of {all} limits are broken"),
    };
    let (verdict, has_failed) = comparison.verdict.clone().unwrap_or((verdict, broken > 0));
    let limits = limits.iter().sorted_by_key(|limit| !limit.is_broken);
    let metrics = comparison.metrics().map(|(name, change)| (name.to_owned(), change));
    let metrics = metrics.chain(comparison.changed_timed().into_iter().take(MOST_TIMED));
    let memory =
        comparison.changed_memory().into_iter().take(MOST_TIMED).map(|(name, change, cause)| {
            (cause.map_or(name.clone(), |cause| format!("{name}: {cause}")), change)
        });
    let metrics = metrics.chain(memory).sorted_by_key(|(_, change)| !change.is_significant());
    let compared = comparison.compared.iter().cloned();
    Summary {
        verdict,
        has_failed,
        limits: limits
            .take(MOST_LIMITS)
            .map(|it| (printable(&it.text).into(), it.is_broken))
            .collect(),
        compared: compared.map(|(topic, [base, new])| (topic, base, new)).collect(),
        metrics: metrics.map(|(name, it)| (printable(&name).into(), figure(it))).collect(),
        run_page: comparison.is_beside_run.then_some(PAGE_FILE),
    }
}

fn data(comparison: &Comparison, event: &EventChange, phases: &[&PhaseChange]) -> Data {
    let main = phases[0];
    let scaling = comparison.is_normalized.then(|| "the base is scaled to the new total".into());
    let schedules =
        comparison.schedules_note().map(|it| it + " The graph and the lines show the first.");
    let legend = "red grew, blue shrank, grey is minor or within the error".into();
    let model = event.model.as_deref().map(model_note);
    let mut data = Data {
        title: format!("{}: {}", main.name, main.headline()),
        facts: chain!(main.per_unit(), [legend], scaling, schedules, model).collect(),
        warnings: comparison.warnings.clone(),
        event: printable(&event.name).into(),
        unit: event.unit.clone(),
        is_sampled: main.periods != [0.0; 2],
        main_tab: main.name.clone(),
        benchmark: benchmark_of(&main.name).unwrap_or_default().into(),
        ..Data::default()
    };
    for phase in phases {
        for (side, stacks) in phase.comparable_stacks().into_iter().enumerate() {
            let context = SampleContext {
                phase: phase.name.clone(),
                is_base: side == 0,
                ..SampleContext::default()
            };
            let context = data.contexts.insert_full(context).0;
            for (row, weight) in stacks.sorted() {
                let names = stacks.path(row).into_iter().map(printable);
                let frames = names.map(|name| data.calls.named(&name)).collect_vec();
                data.samples.context.push(context);
                data.samples.node.push(data.calls.nodes.add(ROOT, frames));
                data.samples.weight.push(weight);
            }
        }
        let change = tab_change(phase);
        // The table also lists functions that are on no stack, so their names are needed too.
        change.functions.iter().for_each(|(name, _)| _ = data.calls.named(name));
        let (name, total) = (phase.name.clone(), phase.total.new);
        data.tabs.push(Tab { name, total, change: Some(change), ..Tab::default() });
    }
    data
}

fn tab_change(phase: &PhaseChange) -> TabChange {
    let name_of = |function: &str| printable(&phase.frame_name(function)).into_owned();
    // Shortened names can coincide, and the figures of such functions are added up.
    let (mut functions, mut lines) =
        (BTreeMap::<_, [Figure; 3]>::new(), BTreeMap::<_, Vec<_>>::new());
    for function in &phase.functions {
        let sums = functions.entry(name_of(&function.name)).or_default().as_flattened_mut();
        let figures = [function.own, function.self_cost, function.total].map(figure);
        for (sum, &figure) in sums.iter_mut().zip(figures.as_flattened()) {
            *sum = sum.saturating_add(figure);
        }
        for it in phase.lines(function) {
            let line =
                (it.place(), it.line.text.clone(), name_of(&it.line.inner), figure(it.change));
            lines.entry(name_of(&function.name)).or_default().push(line);
        }
    }
    let causes = phase.causes(CAUSES_SHOWN).into_iter().map(|cause| {
        let callers = phase.call_path(cause).into_iter().flatten().map(|it| printable(it).into());
        Cause { name: name_of(&cause.name), callers: callers.collect() }
    });
    let reasons = phase.reasons();
    let path_of =
        |reason| phase.path_of(reason).into_iter().map(|name| printable(name).into()).collect();
    let unsteady = phase.functions.iter().filter(|it| !it.is_steady());
    TabChange {
        total: figure(phase.total),
        periods: phase.periods,
        is_exact: phase.is_exact,
        has_schedules: phase.total.schedule_error > 0,
        is_flat: phase.is_flat(),
        stack_floor: phase.stack_floor(),
        floors: [phase.base.floor, phase.new.floor],
        min_notable_change: phase.least_notable(),
        schedule_sensitive: unsteady.map(|it| name_of(&it.name)).collect(),
        functions: functions.into_iter().collect(),
        causes: causes.collect(),
        reasons: reasons
            .iter()
            .map(|it| {
                (name_of(it.function), it.describe(|text| printable(text).into()), path_of(it))
            })
            .collect(),
        lines: lines.into_iter().collect(),
    }
}
