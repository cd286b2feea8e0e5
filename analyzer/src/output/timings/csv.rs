//! Writes `calls.csv` for a run with `--trace`, and `locks.csv` for a run with `--lock`.

use itertools::Itertools;

use crate::output::csv::{as_text, table};
use crate::query::{CALL_FIGURES, LOCK_FIGURES, Profile};

/// Every recording has this many of the figures of locks.
const VCPU_FIGURES: usize = 5;

pub fn calls(profile: &Profile) -> Option<String> {
    profile.settings().timing.as_ref()?.traced.first()?;
    let rows = profile.all_timings().flat_map(|timings| {
        timings.calls.iter().filter(|it| it.was_called()).map(|it| {
            let names =
                [timings.selection.name().into(), as_text(it.function.clone()), it.key.clone()];
            cells(&names, &it.figures(), &it.handler)
        })
    });
    let header = [&["phase", "function", "key"][..], &CALL_FIGURES, &["handler"]].concat();
    Some(without_empty_end(&header, 3 + CALL_FIGURES.len(), rows.collect()))
}

pub fn locks(profile: &Profile) -> Option<String> {
    profile.settings().timing.as_ref()?.locks.first()?;
    let rows = profile.all_timings().flat_map(|timings| {
        let locks = timings.locks.iter();
        let used = locks.filter(|it| it.wait.instructions.count + it.hold.instructions.count > 0);
        used.map(|it| {
            cells(
                &[timings.selection.name().into(), as_text(it.name.clone())],
                &it.figures(),
                &it.taken_by,
            )
        })
    });
    let header = [&["phase", "lock"][..], &LOCK_FIGURES, &["taken_by"]].concat();
    Some(without_empty_end(&header, 2 + VCPU_FIGURES, rows.collect()))
}

fn cells(names: &[String], figures: &[Option<u64>], function: &Option<String>) -> Vec<String> {
    let figures = figures.iter().map(|it| it.map(|it| it.to_string()).unwrap_or_default());
    names
        .iter()
        .cloned()
        .chain(figures)
        .chain([as_text(function.clone().unwrap_or_default())])
        .collect()
}

/// A table of at least `fewest` columns, without the last ones that no row has a value for.
fn without_empty_end(header: &[&str], fewest: usize, rows: Vec<Vec<String>>) -> String {
    let filled = rows.iter().filter_map(|row| row.iter().rposition(|cell| !cell.is_empty()));
    let width = filled.map(|last| last + 1).fold(fewest, usize::max);
    table(&header[..width].iter().join(","), rows.iter().map(|row| &row[..width]))
}
