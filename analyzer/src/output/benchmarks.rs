//! Writes a run's table of benchmarks, for each place that shows it, and the stacks of all benchmarks.

use inferno::flamegraph::Options;
use inferno::flamegraph::color::PaletteMap;

use super::csv::as_text;
use super::escape::code;
use super::flamegraph::render;
use super::folded::folded_name;
use crate::query::{BenchmarkCost, Profile, Selection};
use crate::suite::Units;
use crate::support::{Stacks, columns, grouped};

/// A terminal and `report.md` list this many benchmarks.
const MOST_ROWS: usize = 50;

impl BenchmarkCost {
    /// The cost of a unit, the unit, the total, the runs and their spread, and the name.
    pub(crate) fn cells(&self) -> [String; 6] {
        let sign = if self.exact { "" } else { "≈" };
        let spread = self.spread.filter(|[least, _, most]| least < most);
        let spread =
            spread.map(|[least, _, most]| format!("{} to {}", grouped(least), grouped(most)));
        [
            format!("{sign}{}", Units::text(self.per_unit)),
            self.units.singular().into(),
            format!("{sign}{}", grouped(self.total)),
            grouped(self.runs),
            spread.unwrap_or_default(),
            self.name.clone(),
        ]
    }
}

pub fn headings(profile: &Profile) -> [&str; 6] {
    [profile.unit(), "per", "total", "runs", "each run", "benchmark"]
}

/// The rows that are shown, and a sentence on the rest.
fn first_rows(profile: &Profile) -> (Vec<[String; 6]>, Option<String>) {
    let costs = profile.benchmark_costs();
    let more = costs.len().saturating_sub(MOST_ROWS) as u64;
    let note = (more > 0).then(|| {
        format!("{} more benchmarks are in benchmarks.csv and in the page", grouped(more))
    });
    (costs.iter().take(MOST_ROWS).map(BenchmarkCost::cells).collect(), note)
}

/// The table and a blank line, or nothing for a run without benchmarks.
pub fn terminal(profile: &Profile) -> String {
    let ((rows, note), [cost, per, total, runs, _, name]) =
        (first_rows(profile), headings(profile));
    let table = match rows.iter().any(|row| !row[4].is_empty()) {
        true => columns(headings(profile), rows),
        false => columns(
            [cost, per, total, runs, name],
            rows.into_iter().map(|[a, b, c, d, _, e]| [a, b, c, d, e]),
        ),
    };
    let Some(table) = table.strip_prefix('\n') else { return table };
    format!("{table}{}\n", note.map(|it| it + "\n").unwrap_or_default())
}

pub fn markdown(profile: &Profile) -> Option<String> {
    let (rows, note) = Some(first_rows(profile)).filter(|(rows, _)| !rows.is_empty())?;
    let rows = rows.iter().map(|[cost, unit, total, runs, spread, name]| {
        format!("| {} | {cost} | {} | {total} | {runs} | {spread} |\n", code(name), code(unit))
    });
    let (unit, note) = (profile.unit(), note.map(|it| format!("\n{it}.\n")).unwrap_or_default());
    Some(format!(
        "| Benchmark | Cost, in {unit} | Per | Total | Runs | Each run |\n|---|--:|---|--:|--:|--:|\n{}{note}",
        String::from_iter(rows)
    ))
}

pub fn csv(profile: &Profile) -> Option<String> {
    let row = |it: BenchmarkCost| {
        let spread = [0, 1, 2].map(|index| Some(it.spread?[index]));
        (
            as_text(it.name),
            it.runs,
            it.total,
            it.units.amount,
            as_text(it.units.unit),
            it.per_unit,
            spread,
        )
    };
    let rows = Vec::from_iter(profile.benchmark_costs().iter().cloned().map(row));
    (!rows.is_empty())
        .then(|| super::csv::table("name,runs,total,amount,unit,per_unit,least,median,most", rows))
}

pub fn folded(profile: &Profile) -> Option<String> {
    Some(stacks(profile)?.folded_text(|_| true))
}

pub fn flame_graph(profile: &Profile) -> Option<String> {
    let mut options = Options::default();
    (options.title, options.count_name) = ("benchmarks".into(), profile.unit().into());
    options.min_width = profile.options().min_percent;
    Some(render(&stacks(profile)?, options, PaletteMap::default()))
}

/// The stacks of each benchmark, beneath a root frame with its name.
fn stacks(profile: &Profile) -> Option<Stacks> {
    let mut all = Stacks::default();
    for benchmark in profile.detailed_benchmarks() {
        let root = folded_name(benchmark.benchmark_name()?);
        let own = benchmark.view(Selection::Whole).stacks(folded_name);
        own.weights
            .iter()
            .for_each(|(&row, &weight)| all.add([&*root].into_iter().chain(own.path(row)), weight));
    }
    (!profile.detailed_benchmarks().is_empty()).then_some(all)
}
