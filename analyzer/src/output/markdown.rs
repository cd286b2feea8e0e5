//! Writes `report.md`, the summary of a run for people.

use itertools::Itertools;

use super::escape::{code, prose};
use super::overview::{
    Overview, Usage, floor_note, ignored_note, method_notes, unit_note, waiting_note,
};
use super::run_profiles::{RunProfiles, own_warnings};
use super::{benchmarks, timings};
use crate::query::{FunctionCost, Profile};
use crate::support::{grouped, share};

pub fn report(&RunProfiles { profile, others, run }: &RunProfiles) -> String {
    let programs = profile.raw().contents.modules.iter().map(|it| code(&it.name)).join(", ");
    let mut lines = vec![
        format!("# Profile of {}\n", if programs.is_empty() { "a guest" } else { &programs }),
        format!(
            "{} on QEMU {}, event {} with a period of {}. End of the run: {}.\n",
            profile.settings().arch.name,
            prose(&run.qemu_version),
            code(profile.event_name()),
            grouped(profile.event().period),
            prose(&run.end.description)
        ),
    ];
    lines.extend(profile.warnings().iter().map(|it| format!("> **Warning:** {}.\n", prose(it))));

    lines.extend(benchmarks::markdown(profile));
    let overviews = profile.views().iter().map(Overview::of).collect_vec();
    let unit = profile.unit();
    lines.push(format!("| Phase | Total, in {unit} | Share | Samples | Without a name |"));
    lines.push("|---|--:|--:|--:|--:|".into());
    for Overview { name, total, percent, samples, unresolved, .. } in &overviews {
        let unnamed = unresolved.no_elf.percent + unresolved.no_symbol.percent;
        let (total, samples) = (grouped(*total), grouped(*samples));
        lines.push(format!(
            "| {} | {total} | {percent:.1}% | {samples} | {unnamed:.1}% |",
            prose(name)
        ));
    }
    let waits = profile
        .views()
        .into_iter()
        .flat_map(|view| [unit_note(&view, prose), waiting_note(&view, code)])
        .flatten();
    lines.extend(waits.map(|note| format!("\n{}.", note.replacen("the", "The", 1))));
    let ignored = ignored_note(profile, code);
    lines.extend(ignored.map(|note| format!("\nThe totals leave out what is {note}.")));
    let notes = method_notes(profile)
        .into_iter()
        .chain(profile.views().iter().filter_map(floor_note).collect::<Vec<_>>());
    lines.extend(notes.map(|note| format!("\n**Note:** {}.", prose(&note))));
    lines.extend(other_events(profile, others));
    let metrics = &profile.raw().metrics.values;
    if !metrics.is_empty() {
        lines.push("\n| Guest figure | Value |\n|---|--:|".into());
        lines.extend(metrics.iter().map(|it| format!("| {} | {} |", code(it.0), grouped(*it.1))));
    }
    if let Usage { wall_seconds, cpu_seconds: Some(cpu), peak_memory_bytes: Some(bytes) } =
        Usage::of(profile, run)
    {
        lines.push(format!("\nQEMU ran for {wall_seconds:.1} s, and used {cpu:.1} s of CPU time and at most {} MiB.", bytes >> 20));
    }
    for overview in overviews.iter().filter(|it| !it.hottest.is_empty()) {
        let Overview { name, total: whole, hottest, .. } = overview;
        lines.push(match &profile.options().focus {
            Some(pattern) if *name == "focus" => format!("\n## focus {}\n", code(pattern)),
            _ => format!("\n## {}\n", prose(name)),
        });
        let has_waiting = hottest.iter().any(|function| function.waiting > 0);
        let (heading, rule) = if has_waiting { (" Own waiting |", "--:|") } else { ("", "") };
        lines.push(format!("| Function | Own | Self | Total |{heading} Hottest line |"));
        lines.push(format!("|---|--:|--:|--:|{rule}---|"));
        lines.extend(hottest.iter().map(|function| function_row(function, *whole, has_waiting)));
    }
    lines.push("\nOwn is a function with the code inlined into it, self is without, and total adds what it calls.".into());
    lines.extend(timings::markdown::sections(profile));
    lines.extend(super::memory::tables::markdown(profile));
    lines.join("\n") + "\n"
}

fn function_row(function: &FunctionCost, whole: u64, has_waiting: bool) -> String {
    let costs = [function.own, function.self_cost, function.total].into_iter();
    let mut shares =
        costs.chain(has_waiting.then_some(function.waiting)).map(|it| share(it, whole));
    let line = function.hottest_line.as_deref().and_then(|line| line.rsplit('/').next());
    let line = line.map(code).unwrap_or_default();
    format!("| {} | {} | {line} |", code(&function.name), shares.join(" | "))
}

fn other_events(profile: &Profile, others: &[Profile]) -> Vec<String> {
    let (main, mut lines) = (profile.main_selection(), Vec::new());
    if !others.is_empty() {
        lines.push(format!("\n| Other event | In the {} | Unit |\n|---|--:|---|", main.name()));
    }
    lines.extend(others.iter().map(|other| {
        let (name, total) = (code(other.event_name()), grouped(other.view(main).total()));
        format!("| {name} | {total} | {} |", other.unit())
    }));
    for other in others {
        lines.extend(own_warnings(other, profile).into_iter().map(|warning| {
            format!("\n> **Warning** for {}: {}.", code(other.event_name()), prose(warning))
        }));
    }
    lines
}
