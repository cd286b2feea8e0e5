//! Writes `hotspots.csv`, which has every function's figures in each phase, and `call-graph.csv`. It
//! also helps with the other CSVs.

use std::cmp::Reverse;

use itertools::Itertools;
use serde::Serialize;

use crate::query::{Profile, Selection, View};
use crate::support::percent;

const HEADER: &str =
    "phase,function,self,self_percent,own,own_percent,total,total_percent,entries,hottest_line";

pub fn hotspots(profile: &Profile) -> String {
    let mut rows = Vec::new();
    for view in views(profile) {
        let (whole, phase) = (view.total(), as_text(view.label()));
        let with_share = |cost| (cost, percent(cost, whole));
        for function in view.functions() {
            let costs = [function.self_cost, function.own, function.total].map(with_share);
            let (name, line) = (as_text(function.name), function.hottest_line.map(as_text));
            rows.push((phase.clone(), name, costs, function.entries, line));
        }
    }
    table_of_costs(profile, HEADER, rows)
}

/// `call-graph.csv`, in a run that counted calls.
pub fn call_graph(profile: &Profile) -> Option<String> {
    let (views, mut rows) = (views(profile), Vec::new());
    for view in &views {
        let phase = as_text(view.label());
        let name = |function| as_text(view.profile.sites.label(function).into());
        let edges = view.has_calls().then(|| view.call_graph(|site| site.frames[0].function))?;
        let edges = edges.into_iter().map(|((caller, callee), it)| {
            (Reverse(it.total), name(caller), name(callee), it.calls)
        });
        let row =
            |(Reverse(total), caller, callee, calls)| (phase.clone(), caller, callee, calls, total);
        rows.extend(edges.sorted().map(row));
    }
    Some(table("phase,caller,callee,calls,total", rows))
}

/// The phases, the focus and the benchmarks that have details.
fn views(profile: &Profile) -> Vec<View<'_>> {
    let benchmarks = profile.detailed_benchmarks().iter().map(|it| it.view(Selection::Whole));
    profile.views().into_iter().chain(benchmarks).collect()
}

/// A CSV table. Figures from the cache model get a unit column, so that they are not taken as measured.
pub(super) fn table_of_costs(profile: &Profile, header: &str, rows: Vec<impl Serialize>) -> String {
    match profile.event().kind.is_modelled() {
        true => table(&format!("{header},unit"), rows.iter().map(|row| (row, profile.unit()))),
        false => table(header, rows),
    }
}

pub(crate) fn table(header: &str, rows: impl IntoIterator<Item = impl Serialize>) -> String {
    let mut writer = ::csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
    let written = writer
        .write_record(header.split(','))
        .and_then(|()| rows.into_iter().try_for_each(|row| writer.serialize(row)));
    written.expect("rows as wide as the header, written to memory");
    String::from_utf8_lossy(&writer.into_inner().expect("written to memory")).into_owned()
}

/// Marks a cell as text if a spreadsheet would take it for a formula.
pub(crate) fn as_text(cell: String) -> String {
    if cell.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell }
}
