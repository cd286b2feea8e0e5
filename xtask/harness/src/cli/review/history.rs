//! A case's figure from commit to commit, as `runs` and `serve` both show it. A [`Step`] is one
//! measured commit.

use itertools::Itertools;
use qperf_analyzer::internal::compare::{BenchmarkTable, Change, Surroundings, WorkChange};
use qperf_analyzer::internal::text::{grouped, printable};

use crate::store::Step;

pub const HEADINGS: [&str; 4] = ["commit", "cost", "change", "subject"];
const STEPS_WITH_BENCHMARKS: usize = 8;
const BAR_WIDTH: f64 = 19.0;

/// For each step, a cell for each of `HEADINGS`.
pub fn rows(steps: &[Step]) -> Vec<[String; 4]> {
    let row = |step: &Step| {
        let Step { commit, facts, phase, unit, total, .. } = step;
        let change = step.ancestor.map(|before| match &steps[before] {
            before if before.measure != step.measure => "settings differ".into(),
            before => describe_change(before, step),
        });
        let cost = format!("{} {unit} in the {phase}", grouped(*total));
        [commit.to_string(), cost, change.unwrap_or("-".into()), facts.subject.clone()]
            .map(|cell| printable(&cell).into_owned())
    };
    steps.iter().map(row).collect()
}

/// Each benchmark's cost at the latest steps.
pub fn benchmarks(steps: &[Step]) -> BenchmarkTable {
    let latest = &steps[steps.len().saturating_sub(STEPS_WITH_BENCHMARKS)..];
    let commits = Vec::from_iter(latest.iter().map(|step| step.commit.to_string()));
    BenchmarkTable::new(
        commits.iter().zip(latest).map(|(commit, step)| (&**commit, &step.benchmarks[..])),
    )
}

/// A heading, and then a row for each figure of memory that differs among the latest steps. A row has the
/// bytes at each step, and ends in the figure's name.
pub fn memory(steps: &[Step]) -> Vec<Vec<String>> {
    let latest = &steps[steps.len().saturating_sub(STEPS_WITH_BENCHMARKS)..];
    let values = |name| latest.iter().map(move |step| step.memory.get(name));
    let names = latest.iter().flat_map(|step| step.memory.keys()).sorted().dedup();
    let rows = names.filter(|&name| !values(name).flatten().all_equal()).map(|name| {
        values(name)
            .map(|it| it.map_or("-".into(), |&bytes| grouped(bytes)))
            .chain([printable(name).into()])
            .collect()
    });
    let heading = latest.iter().map(|step| step.commit.to_string()).chain(["bytes of".into()]);
    [heading.collect()].into_iter().chain(rows).collect()
}

/// Describes the change between two steps. The history stores only a rough error, so the text leaves its
/// size to the diff of the two steps.
fn describe_change(before: &Step, after: &Step) -> String {
    let error = before.error.max(after.error);
    let change = Change { base: before.total, new: after.total, error, schedule_error: 0 };
    let surroundings =
        Surroundings { has_shifted: before.boot != after.boot, ..Surroundings::default() };
    let work = before.read_work().zip(after.read_work());
    let work = work.map(|(base, new)| WorkChange::new([&base, &new], &surroundings).work);
    let (change, subject) = match work.filter(|work| work.delta() != change.delta()) {
        Some(work) => (work, " for the same work"),
        None => (change, ""),
    };
    let is_within_error = change.delta() != 0 && !change.is_significant();
    change.describe() + subject + if is_within_error { ", within error" } else { "" }
}

/// Where each step lies between the least cost, which is 0, and the greatest, which is 1.
pub fn heights(steps: &[Step]) -> Vec<f64> {
    let (least, most) = range(steps);
    plotted(steps).iter().map(|cost| (cost - least) as f64 / (most - least).max(1) as f64).collect()
}

/// The least cost and the greatest.
pub fn range(steps: &[Step]) -> (u64, u64) {
    plotted(steps).into_iter().minmax().into_option().unwrap_or_default()
}

/// Each step's work, or its total if some step does not tell work from waiting.
fn plotted(steps: &[Step]) -> Vec<u64> {
    let work = Option::from_iter(steps.iter().map(|step| step.work));
    work.unwrap_or_else(|| steps.iter().map(|step| step.total).collect())
}

pub fn bars(steps: &[Step]) -> Vec<String> {
    heights(steps).iter().map(|it| "█".repeat(1 + (it * BAR_WIDTH).round() as usize)).collect()
}
