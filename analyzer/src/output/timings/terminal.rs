//! Their part of the terminal's summary.

use crate::query::{Profile, Timings};
use crate::support::{duration, grouped};

pub fn tables(profile: &Profile) -> String {
    let main = profile.main_selection();
    let Some(timings) = profile.timings(main) else { return String::new() };
    let switches = profile
        .task_switches(main)
        .map(|it| format!("\n{} task switches in the {}\n", grouped(it), main.name()));
    calls(&timings) + &locks(&timings) + &switches.unwrap_or_default()
}

fn calls(timings: &Timings) -> String {
    let rows = timings.top_calls().map(|calls| {
        let [count, total, _, median, p99, max, .., longest, unfinished] = calls.figures();
        let figures = [count, total, median, p99, max].map(|it| it.map_or("-".into(), grouped));
        let note =
            unfinished.filter(|&it| it > 0).map(|it| format!(", {} unfinished", grouped(it)));
        let cells = figures.into_iter().chain([longest.map_or("-".into(), duration)]);
        (cells.collect(), calls.label() + &note.unwrap_or_default())
    });
    let subject = format!("traced in the {}, in instructions", timings.selection.name());
    table(&["calls", "total", "median", "p99", "max", "longest"], &subject, rows.collect())
}

fn locks(timings: &Timings) -> String {
    let rows =
        timings.top_locks().map(|lock| (lock.figures().map(grouped).into(), lock.name.clone()));
    let subject = format!("lock in the {}, in instructions", timings.selection.name());
    table(&["acquired", "wait", "most", "hold", "most"], &subject, rows.collect())
}

/// Each row is its figures, and what they are of. A table without rows has no lines.
fn table(headings: &[&str], subject: &str, mut rows: Vec<(Vec<String>, String)>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    rows.insert(0, (headings.iter().map(|&it| it.into()).collect(), subject.into()));
    let width =
        |column: usize| rows.iter().map(|row| row.0[column].chars().count()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..headings.len()).map(width));
    let lines = rows.iter().map(|(cells, subject)| {
        let cells = cells.iter().zip(&widths).map(|(cell, &width)| format!("  {cell:>width$}"));
        format!("{}  {subject}\n", String::from_iter(cells))
    });
    format!("\n{}", String::from_iter(lines))
}
