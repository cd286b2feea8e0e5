//! `diff.md`, short enough for a comment on a pull request.

use super::change::Change;
use super::comparison::{Comparison, EventChange};
use super::measurement::WHOLE;
use super::phase::{PhaseChange, Presence};
use crate::output::{code, model_note, prose};
use crate::support::grouped;

const MAIN_ROWS: usize = 8;
const OTHER_ROWS: usize = 3;
const CALLERS_SHOWN: usize = 4;
const LONGEST_NAME: usize = 120;

impl Comparison {
    pub fn markdown(&self) -> String {
        let first = self.first();
        let mut lines = vec![self.heading(first)];
        lines.extend(self.schedules_note().map(|note| note + "\n"));
        lines.extend(causes(first.main(), MAIN_ROWS));
        let broken = self.limits.iter().filter(|limit| limit.is_broken);
        lines.extend(broken.map(|it| format!("**Over the limit:** {}\n", prose(&it.words))));
        lines.extend(phase_table(first));
        lines.extend(self.metric_table());
        let timed = self.moved_timed().into_iter().take(MAIN_ROWS);
        lines.extend(table("Timed", timed.map(|(figure, change)| (name(&figure), change))));
        lines.extend(other_phases(first));
        for event in &self.events[1..] {
            lines.push(self.heading(event));
            // An event that did not move gets one line, so that many still fit in a comment.
            let has_moved =
                |it: &PhaseChange| it.total.is_significant() || !it.causes(1).0.is_empty();
            if event.phases.iter().any(has_moved) {
                lines.extend(causes(event.main(), OTHER_ROWS));
                lines.extend(phase_table(event));
            }
        }
        // The description of cycles has all that those of misses do.
        let models = self.events.iter().filter_map(|event| event.model.as_deref());
        let note = models.max_by_key(|model| model.len()).map(model_note);
        lines.extend(note.map(|note| format!("Misses and cycles are {}.\n", prose(&note))));
        lines.extend(
            self.warnings.iter().map(|warning| format!("> **Warning:** {}.\n", prose(warning))),
        );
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
        format!("### {} {what}: {}{scaled}\n", main.name, main.total.describe_with_doubt())
    }

    fn metric_table(&self) -> Vec<String> {
        let moved = self.metrics().filter(|(_, change)| change.delta() != 0).take(MAIN_ROWS);
        table("Guest figure", moved.map(|(metric, change)| (name(metric), change)))
    }
}

fn phase_table(event: &EventChange) -> Vec<String> {
    table("Phase", event.phases.iter().map(|phase| (phase.name.clone(), phase.total)))
}

/// A table without rows has no lines.
fn table(subject: &str, rows: impl Iterator<Item = (String, Change)>) -> Vec<String> {
    let rows = rows.map(|(label, change)| {
        let (base, new) = (grouped(change.base), grouped(change.new));
        format!("| {label} | {base} | {new} | {} |\n", change.describe_with_doubt())
    });
    let rows = Some(rows.collect::<String>()).filter(|rows| !rows.is_empty());
    Vec::from_iter(
        rows.map(|rows| format!("| {subject} | Base | New | Change |\n|---|--:|--:|---|\n{rows}")),
    )
}

fn other_phases(event: &EventChange) -> Vec<String> {
    let others =
        event.phases[1..].iter().filter(|it| it.name != WHOLE && it.total.is_significant());
    let section =
        |phase: &PhaseChange| [vec![format!("#### {}\n", phase.name)], causes(phase, OTHER_ROWS)];
    others.flat_map(section).flatten().collect()
}

fn causes(phase: &PhaseChange, count: usize) -> Vec<String> {
    let (functions, more) = phase.causes(count);
    let Some(first) = functions.first() else {
        return vec!["No function changed by more than the error of its measurement.\n".into()];
    };
    let mut lines = vec!["| Function | Own | Self | Total |\n|---|--:|--:|--:|".to_owned()];
    lines.extend(functions.iter().map(|function| {
        let note = match function.presence {
            Presence::Both => "",
            Presence::Added => " (added)",
            Presence::Removed => " (removed)",
        };
        let [own, inner, total] =
            [function.own, function.self_cost, function.total].map(|change| {
                if change.is_significant() || change.delta() == 0 {
                    change.describe()
                } else {
                    "within error".into()
                }
            });
        format!("| {}{note} | {own} | {inner} | {total} |", name(&function.name))
    }));
    lines.push(if more > 0 { format!("\n{more} more in `diff.json`.\n") } else { String::new() });
    if let Some(path) = phase.call_path(first).filter(|path| !path.is_empty()) {
        let skipped = path.len().saturating_sub(CALLERS_SHOWN);
        let callers = path[skipped..].iter().map(|caller| name(caller));
        let steps: Vec<_> = (skipped > 0)
            .then(|| "…".into())
            .into_iter()
            .chain(callers)
            .chain([name(&first.name)])
            .collect();
        lines.push(format!("Call path: {}\n", steps.join(" → ")));
    }
    lines
}

fn name(function: &str) -> String {
    let excess = function.chars().count().saturating_sub(LONGEST_NAME);
    code(
        &(if excess > 0 { "…" } else { "" })
            .chars()
            .chain(function.chars().skip(excess))
            .collect::<String>(),
    )
}
