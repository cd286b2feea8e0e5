//! Writes `diff.md`, which is short enough for a comment on a pull request.

use itertools::Itertools;

use super::change::Change;
use super::comparison::{Comparison, EventChange};
use super::measurement::WHOLE;
use super::phase::{PhaseChange, Presence};
use crate::output::{code, model_note, prose};
use crate::support::grouped;

const MAIN_ROWS: usize = 8;
const OTHER_ROWS: usize = 3;
const BENCHMARKS_SHOWN: usize = 3;
const LIMITS_SHOWN: usize = 20;
const CALLERS_SHOWN: usize = 4;
const LONGEST_NAME: usize = 120;

impl Comparison {
    pub fn markdown(&self) -> String {
        self.benchmark_table().markdown("`diff.html`") + &self.markdown_after_table()
    }

    /// All that follows the table of benchmarks, which a check makes once for all its cases.
    pub fn markdown_after_table(&self) -> String {
        let first = self.first();
        let mut lines = Vec::new();
        for benchmark in first.changed_benchmarks().into_iter().take(BENCHMARKS_SHOWN) {
            lines.push(format!("### {}: {}\n", prose(&benchmark.name), benchmark.headline()));
            lines.extend(causes(benchmark, OTHER_ROWS));
        }
        lines.push(self.heading(first));
        lines.extend(first.main().per_unit().map(|it| format!("That is {}.\n", prose(&it))));
        lines.extend(self.schedules_note().map(|note| note + "\n"));
        lines.extend(causes(first.main(), MAIN_ROWS));
        let broken = self.limits.iter().filter(|limit| limit.is_broken);
        lines.extend(
            broken
                .clone()
                .take(LIMITS_SHOWN)
                .map(|it| format!("**Over the limit:** {}\n", prose(&it.text))),
        );
        let more = broken.skip(LIMITS_SHOWN).count();
        lines.extend(
            (more > 0)
                .then(|| format!("{more} more limits are broken; `diff.json` has them all.\n")),
        );
        lines.extend(phase_table(first));
        let changed = self.metrics().filter(|(_, change)| change.delta() != 0).take(MAIN_ROWS);
        lines.extend(table("Guest figure", changed.map(|(metric, change)| (name(metric), change))));
        let timed = self.changed_timed().into_iter().take(MAIN_ROWS);
        lines.extend(table("Timed", timed.map(|(figure, change)| (name(&figure), change))));
        let memory = Vec::from_iter(self.changed_memory().into_iter().take(MAIN_ROWS));
        lines.extend(table(
            "Bytes",
            memory.iter().map(|(figure, change, _)| (name(figure), *change)),
        ));
        let causes_of_memory = memory.iter().filter_map(|(figure, _, cause)| {
            Some(format!("- {}: {}\n", name(figure), code((*cause)?)))
        });
        lines.extend(Some(String::from_iter(causes_of_memory)).filter(|it| !it.is_empty()));
        for phase in first.phases[1..].iter().filter(|it| it.name != WHOLE) {
            if phase.total.is_significant() {
                lines.push(format!("#### {}\n", phase.name));
                lines.extend(causes(phase, OTHER_ROWS));
            }
        }
        for event in &self.events[1..] {
            lines.push(self.heading(event));
            // An event that did not change gets one line, so that many still fit in a comment.
            let has_changed =
                |it: &PhaseChange| it.total.is_significant() || it.all_causes().next().is_some();
            if event.phases.iter().any(has_changed) {
                lines.extend(causes(event.main(), OTHER_ROWS));
                lines.extend(phase_table(event));
            }
        }
        // The model of cycles includes that of misses, so the longest description fits every event.
        let models = self.events.iter().filter_map(|event| event.model.as_deref());
        let note = models.max_by_key(|model| model.len()).map(model_note);
        lines.extend(note.map(|note| format!("Misses and cycles are {}.\n", prose(&note))));
        lines.extend(self.warnings.iter().map(|it| format!("> **Warning:** {}.\n", prose(it))));
        lines.join("\n")
    }

    fn heading(&self, event: &EventChange) -> String {
        let main = event.main();
        let what = match self.events.len() > 1 && event.name != event.unit {
            true => format!("{} of {}", event.unit, name(&event.name)),
            false => event.unit.clone(),
        };
        let scaled =
            if self.is_normalized { ", with the base scaled to the same total" } else { "" };
        format!("### {} {what}: {}{scaled}\n", main.name, main.headline())
    }
}

fn phase_table(event: &EventChange) -> Option<String> {
    table(
        "Phase",
        event.phases.iter().flat_map(|phase| phase.rows(phase.name == event.main().name)),
    )
}

/// A table of changes, or `None` if there are no rows.
fn table(subject: &str, rows: impl Iterator<Item = (String, Change)>) -> Option<String> {
    let rows = rows.map(|(label, change)| {
        let (base, new) = (grouped(change.base), grouped(change.new));
        format!("| {label} | {base} | {new} | {} |\n", change.describe_with_error())
    });
    let rows = Some(rows.collect::<String>()).filter(|rows| !rows.is_empty())?;
    Some(format!("| {subject} | Base | New | Change |\n|---|--:|--:|---|\n{rows}"))
}

fn causes(phase: &PhaseChange, count: usize) -> Vec<String> {
    let (functions, reasons) = (phase.causes(count), phase.reasons());
    let more = phase.all_causes().count() - functions.len();
    if functions.is_empty() && reasons.is_empty() {
        return vec!["No function changed by more than the error of its measurement.\n".into()];
    }
    let heading = "| Function | Own | Self | Total |\n|---|--:|--:|--:|";
    let mut lines = Vec::from_iter(functions.first().map(|_| heading.to_owned()));
    lines.extend(functions.iter().map(|function| {
        let presence = match function.presence {
            Presence::Both => "",
            Presence::Added => " (added)",
            Presence::Removed => " (removed)",
        };
        let cells = [function.own, function.self_cost, function.total].map(|change| {
            let is_clear = change.is_significant() || change.delta() == 0;
            if is_clear { change.describe() } else { "within error".into() }
        });
        format!("| {}{presence} | {} |", name(&function.name), cells.join(" | "))
    }));
    lines.push(if more > 0 { format!("\n{more} more in `diff.json`.\n") } else { String::new() });
    lines.extend(reasons.iter().take(count).map(|reason| {
        let path = Some(phase.path_of(reason)).filter(|path| path.len() > 1);
        let path = path.map(|path| format!("  Call path: {}\n", steps(&path)));
        format!("- {}\n{}", reason.describe(name), path.unwrap_or_default())
    }));
    if let Some(first) = functions.first().filter(|_| reasons.is_empty())
        && let Some(path) = phase.call_path(first).filter(|path| !path.is_empty())
    {
        lines.push(format!("Call path: {}\n", steps(&[path, vec![&first.name]].concat())));
    }
    lines
}

/// The end of a call path.
fn steps(path: &[&str]) -> String {
    let skipped = path.len().saturating_sub(CALLERS_SHOWN + 1);
    let ellipsis = (skipped > 0).then(|| "…".to_owned());
    ellipsis.into_iter().chain(path[skipped..].iter().map(|it| name(it))).join(" → ")
}

/// The name as a code span. A long name loses its start, since paths differ most at their end.
fn name(function: &str) -> String {
    match function.chars().count().saturating_sub(LONGEST_NAME) {
        0 => code(function),
        excess => code(&format!("…{}", String::from_iter(function.chars().skip(excess)))),
    }
}
