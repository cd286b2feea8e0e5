//! Their part of `report.md`.

use crate::output::escape::{code, prose};
use crate::query::{Profile, Timings};
use crate::raw::Slow;
use crate::support::{duration, grouped};

/// How many rows of a table have their slowest spans listed below it.
const ROWS_WITH_STACKS: usize = 5;

pub fn sections(profile: &Profile) -> Vec<String> {
    let switches = profile.phases().into_iter().filter_map(|phase| {
        Some(format!("{} in the {}", grouped(profile.task_switches(phase)?), phase.name()))
    });
    let switches = Some(Vec::from_iter(switches).join(", ")).filter(|text| !text.is_empty());
    let mut lines = Vec::from_iter(switches.map(|text| format!("\nTask switches: {text}.")));
    for timings in profile.all_timings() {
        lines.extend(calls(&timings));
        lines.extend(locks(&timings));
    }
    lines
}

fn calls(timings: &Timings) -> Vec<String> {
    let called =
        || timings.top_calls().filter(|it| it.row.instructions.count + it.row.unfinished > 0);
    let Some(clock) = called().next().and(timings.profile.clock_name()) else { return Vec::new() };
    let mut lines = vec![
        format!("\n## Calls in the {}\n", timings.selection.name()),
        format!("In their tasks' own instructions, and then in {clock} time.\n"),
        "| Function | Calls | Unfinished | Total | Median | p99 | Max | Median time | p99 time | Max time |".into(),
        format!("|---|{}", "--:|".repeat(9)),
    ];
    lines.extend(called().map(|calls| {
        let [count, total, _, median, p99, max, _, _, times @ .., unfinished] = calls.figures();
        let counts = [count, unfinished, total, median, p99, max].map(|it| it.map(grouped));
        let cells = counts
            .into_iter()
            .chain(times.map(|it| it.map(duration)))
            .map(Option::unwrap_or_default);
        format!("| {} | {} |", code(&calls.label()), Vec::from_iter(cells).join(" | "))
    }));
    lines.push(String::new());
    for calls in called().take(ROWS_WITH_STACKS) {
        let [most, longest] = calls.row.slowest.each_ref().map(|list| list.first());
        let named = [("The dearest", most), ("The longest", longest.filter(|_| longest != most))];
        lines.extend(named.into_iter().filter_map(|(what, slow)| {
            Some(describe(timings, &format!("{what} call of {}", code(&calls.label())), slow?))
        }));
    }
    lines
}

fn locks(timings: &Timings) -> Vec<String> {
    if timings.locks.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![
        format!("\n## Locks in the {}\n", timings.selection.name()),
        "In instructions of the vCPU that waits or holds.\n".into(),
        "| Lock | Acquisitions | Wait | Longest wait | Hold | Longest hold |\n|---|--:|--:|--:|--:|--:|".into(),
    ];
    lines.extend(
        timings.top_locks().map(|it| {
            format!("| {} | {} |", code(&it.name), it.figures().map(grouped).join(" | "))
        }),
    );
    lines.push(String::new());
    for lock in timings.top_locks().take(ROWS_WITH_STACKS) {
        lines.extend([("wait for", &lock.wait), ("hold of", &lock.hold)].into_iter().filter_map(
            |(what, row)| {
                Some(describe(
                    timings,
                    &format!("The longest {what} {}", code(&lock.name)),
                    row.slowest[0].first()?,
                ))
            },
        ));
    }
    lines
}

fn describe(timings: &Timings, subject: &str, slow: &Slow) -> String {
    let task = timings.task(slow).map(|task| format!(" in {}", prose(&task))).unwrap_or_default();
    let stack = Vec::from_iter(timings.stack(slow).into_iter().map(code)).join(" → ");
    format!(
        "- {subject}: {} instructions and {}{task}, at {}, after console line {}. {stack}",
        grouped(slow.instructions),
        duration(slow.elapsed_nanos),
        duration(slow.start_nanos),
        timings.console_line(slow)
    )
}
