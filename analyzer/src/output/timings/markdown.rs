//! Writes traced calls, locks and task switches into `report.md`.

use itertools::Itertools;

use crate::output::escape::{code, prose};
use crate::query::{Profile, Selection, Timings};
use crate::raw::SlowSpan;
use crate::support::{duration, grouped};

/// How many rows of a table have their slowest spans listed below it.
const ROWS_WITH_STACKS: usize = 5;

pub fn sections(profile: &Profile) -> Vec<String> {
    let Some(clock) = profile.clock_name() else { return Vec::new() };
    let in_phase = |it: Selection| {
        Some(format!("{} in the {}", grouped(profile.task_switches(it)?), it.name()))
    };
    let switches = profile.phases().into_iter().filter_map(in_phase).join(", ");
    let mut lines = Vec::new();
    if !switches.is_empty() {
        lines.push(format!("\nTask switches: {switches}."));
    }
    for timings in profile.all_timings() {
        lines.extend(calls(timings, profile.options().top, clock));
        lines.extend(locks(timings, profile.options().top));
    }
    lines
}

fn calls(timings: &Timings, top: usize, clock: &str) -> Vec<String> {
    let called = || timings.top_calls(top).filter(|it| it.was_called());
    if called().next().is_none() {
        return Vec::new();
    }
    let mut lines = vec![
        format!("\n## Calls in the {}\n", timings.selection.name()),
        format!("In their tasks' own instructions, and then in {clock} time.\n"),
        "| Function | Calls | Unfinished | Total | Median | p99 | Max | Median time | p99 time | Max time |".into(),
        format!("|---|{}", "--:|".repeat(9)),
    ];
    lines.extend(called().map(|calls| {
        let [count, total, _, median, p99, max, _, _, times @ .., unfinished] = calls.figures();
        let counts = [count, unfinished, total, median, p99, max].map(|it| it.map(grouped));
        let cells = counts.into_iter().chain(times.map(|it| it.map(duration)));
        let cells = cells.map(Option::unwrap_or_default).join(" | ");
        format!("| {} | {cells} |", code(&calls.title()))
    }));
    lines.push(String::new());
    for calls in called().take(ROWS_WITH_STACKS) {
        let [most, longest] = calls.row.slowest.each_ref().map(|list| list.first());
        let describe = |what, slow| describe(timings, what, &calls.title(), slow);
        lines.extend(most.map(|slow| describe("dearest call of", slow)));
        if longest != most {
            lines.extend(longest.map(|slow| describe("longest call of", slow)));
        }
    }
    lines
}

fn locks(timings: &Timings, top: usize) -> Vec<String> {
    if timings.locks.is_empty() {
        return Vec::new();
    }
    let (more, own_columns) = match timings.has_locks_across_switches() {
        true => {
            (" An own figure leaves out what other tasks ran meanwhile.", " Own wait | Own hold |")
        }
        false => ("", ""),
    };
    let mut lines = vec![
        format!("\n## Locks in the {}\n", timings.selection.name()),
        format!("In instructions of the vCPU that waits or holds.{more}\n"),
        format!("| Lock | Acquisitions | Wait | Longest wait | Hold | Longest hold |{own_columns}"),
        format!("|---|{}", "--:|".repeat(5 + own_columns.matches('|').count())),
    ];
    for lock in timings.locks.iter().take(top) {
        let [of_vcpu @ .., own_wait, _, own_hold, _] = lock.figures();
        let own = if own_columns.is_empty() { &[][..] } else { &[own_wait, own_hold] };
        let figures =
            of_vcpu.iter().chain(own).map(|it| it.map(grouped).unwrap_or_default()).join(" | ");
        lines.push(format!("| {} | {figures} |", code(&lock.title())));
    }
    lines.push(String::new());
    for lock in timings.locks.iter().take(top.min(ROWS_WITH_STACKS)) {
        for (what, row) in lock.rows() {
            let Some(slow) = row.slowest[0].first() else { continue };
            lines.push(describe(timings, &format!("longest {what}"), &lock.title(), slow));
        }
    }
    lines
}

fn describe(timings: &Timings, what: &str, name: &str, slow: &SlowSpan) -> String {
    let task = timings.task(slow).map(|task| format!(" in {}", prose(&task))).unwrap_or_default();
    let stack = timings.stack(slow).iter().map(|name| code(name)).join(" → ");
    format!(
        "- The {what} {}: {} instructions and {}{task}, at {}, after console line {}. {stack}",
        code(name),
        grouped(slow.instructions),
        duration(slow.elapsed_nanos),
        duration(slow.start_nanos),
        timings.console_line(slow)
    )
}
