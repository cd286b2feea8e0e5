//! Lists the edges of benchmarks in the order of the run, from each of their sources.

use qperf_format::recording::{Mark, MarkKind, SplitPoint};
use qperf_format::window::{Boundary, Position, Window};
use regex::bytes::{Captures, Regex};

use crate::line_patterns::line_regex;
use crate::support::printable;

const LONGEST_NAME: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// A hook or a function.
    Mark,
    Line,
    /// Without `--bench-start`, a run starts where the workload does and after each line that stops one.
    Implied,
    Command,
    /// The workload's own start and stop, if they come more than once.
    Repeat,
}

#[derive(Clone)]
pub struct Edge {
    pub at: Position,
    pub is_start: bool,
    pub source: Source,
    pub name: Option<String>,
    pub amount: Option<String>,
    pub unit: Option<String>,
}

impl Edge {
    fn new(at: Position, is_start: bool, source: Source) -> Self {
        Self { at, is_start, source, name: None, amount: None, unit: None }
    }

    fn of_line(at: u64, is_start: bool, groups: Option<Captures>) -> Self {
        let [name, amount, unit] = ["name", "amount", "unit"]
            .map(|group| text(&String::from_utf8_lossy(groups.as_ref()?.name(group)?.as_bytes())));
        Self { name, amount, unit, ..Self::new(in_console(at), is_start, Source::Line) }
    }
}

/// Sorts places in a run. A mark follows the console text that was printed before it.
pub fn order((point, console): Position) -> (u64, u64) {
    (console, if let SplitPoint::Mark(index) = point { index.saturating_add(1) } else { 0 })
}

pub fn position(boundary: &Boundary) -> Position {
    (boundary.point, boundary.console)
}

pub fn edges(window: &Window, marks: &[Mark]) -> Vec<Edge> {
    let mut all = Vec::from_iter(marks.iter().filter_map(of_mark));
    all.extend(of_lines(window));
    for (workload, &start) in window.spec.workloads.iter().zip(window.workload_starts()) {
        all.push(Edge { name: text(&workload.name), ..Edge::new(start, true, Source::Command) });
        all.extend(workload.returned.map(|end| Edge::new(in_console(end), false, Source::Command)));
    }
    let repeats = &window.repeats[..window.repeats.len() & !1];
    if all.is_empty() && !window.spec.names_benchmarks() && !repeats.is_empty() {
        let boundaries = window.start.iter().chain(&window.stop).chain(repeats);
        all.extend(boundaries.zip([true, false].into_iter().cycle()).map(|(it, is_start)| Edge {
            name: Some("workload".into()),
            ..Edge::new(position(it), is_start, Source::Repeat)
        }));
    }
    // The sort is stable, so a line that stops one run and starts the next does so in that order.
    all.sort_by_key(|edge| order(edge.at));
    all
}

fn of_mark(mark: &Mark) -> Option<Edge> {
    let edge = |is_start| {
        Edge::new(
            (SplitPoint::Mark(mark.moment.marks), mark.moment.console),
            is_start,
            Source::Mark,
        )
    };
    match mark.kind {
        MarkKind::BenchStart => Some(Edge { name: text(&mark.name), ..edge(true) }),
        MarkKind::BenchStop => {
            let amount = (mark.amount > 0).then(|| mark.amount.to_string());
            Some(Edge { amount, unit: text(&mark.name), ..edge(false) })
        }
        _ => None,
    }
}

fn of_lines(window: &Window) -> Vec<Edge> {
    let regex = |pattern: &Option<String>| line_regex(pattern.as_ref()?).ok();
    let (start, stop): (Option<Regex>, _) =
        (regex(&window.spec.bench_start), regex(&window.spec.bench_stop));
    let Some(stop) = stop else { return Vec::new() };
    let first = window.start.as_ref().map_or(in_console(0), position);
    let mut edges =
        Vec::from_iter(start.is_none().then(|| Edge::new(first, true, Source::Implied)));
    for line in window.matched_lines() {
        edges.extend(line.stop.map(|at| Edge::of_line(at, false, stop.captures(&line.text))));
        edges.extend(line.start.map(|at| match &start {
            Some(start) => Edge::of_line(at, true, start.captures(&line.text)),
            None => Edge::new(in_console(at), true, Source::Implied),
        }));
        let last_match = || stop.captures_iter(&line.text).last();
        edges.extend(line.stop_after_start.map(|at| Edge::of_line(at, false, last_match())));
    }
    edges
}

fn in_console(length: u64) -> Position {
    (SplitPoint::Console(length), length)
}

/// A guest's text as every report can show it, unless it is blank.
fn text(given: &str) -> Option<String> {
    Some(format!("{:.LONGEST_NAME$}", printable(given.trim()))).filter(|it| !it.is_empty())
}
