//! `report.md`.

use super::escape::{code, prose};
use super::overview::{Overview, Usage, ignored_note, method_notes};
use super::subject::{Subject, own_warnings};
use super::timings;
use crate::query::Profile;
use crate::support::{grouped, percent};

pub fn report(&Subject { profile, others, run }: &Subject) -> String {
    let programs: Vec<_> = profile.raw().modules.iter().map(|module| code(&module.name)).collect();
    let mut lines = vec![
        format!(
            "# Profile of {}\n",
            if programs.is_empty() { "a guest".into() } else { programs.join(", ") }
        ),
        format!(
            "{} on QEMU {}, event {} with a period of {}. End of the run: {}.\n",
            profile.settings().arch.name,
            prose(&run.qemu_version),
            code(profile.event_name()),
            grouped(profile.event().period),
            prose(&run.end.description)
        ),
    ];
    lines.extend(
        profile.warnings().iter().map(|warning| format!("> **Warning:** {}.\n", prose(warning))),
    );

    let overviews: Vec<_> = profile.views().iter().map(Overview::of).collect();
    lines.push(format!(
        "| Phase | Total, in {} | Share | Samples | Without a name |\n|---|--:|--:|--:|--:|",
        profile.unit()
    ));
    lines.extend(overviews.iter().map(|overview| {
        let Overview { name, percent, unresolved, .. } = overview;
        let unnamed = unresolved.no_elf.percent + unresolved.no_symbol.percent;
        let (total, samples) = (grouped(overview.total), grouped(overview.samples));
        format!("| {name} | {total} | {percent:.1}% | {samples} | {unnamed:.1}% |")
    }));
    lines.extend(
        ignored_note(profile, code).map(|note| format!("\nThe totals leave out what is {note}.")),
    );
    lines.extend(method_notes(profile).iter().map(|note| format!("\n**Note:** {}.", prose(note))));
    lines.extend(other_events(profile, others));
    if !profile.raw().metrics.values.is_empty() {
        lines.push("\n| Guest figure | Value |\n|---|--:|".into());
        lines.extend(
            (profile.raw().metrics.values)
                .iter()
                .map(|(name, &value)| format!("| {} | {} |", code(name), grouped(value))),
        );
    }
    if let Usage { wall_seconds, cpu_seconds: Some(cpu), peak_memory_bytes: Some(bytes) } =
        Usage::of(profile, run)
    {
        lines.push(format!("\nQEMU ran for {wall_seconds:.1} s, and used {cpu:.1} s of CPU time and at most {} MiB.", bytes >> 20));
    }
    for overview in overviews.iter().filter(|overview| !overview.hottest.is_empty()) {
        let pattern = profile.options().focus.as_deref().filter(|_| overview.name == "focus");
        lines.push(format!(
            "\n## {}{}\n",
            overview.name,
            pattern.map(|text| format!(" {}", code(text))).unwrap_or_default()
        ));
        lines
            .push("| Function | Own | Self | Total | Hottest line |\n|---|--:|--:|--:|---|".into());
        lines.extend(overview.hottest.iter().map(|function| {
            let [own, inner, total] = [function.own, function.self_cost, function.total]
                .map(|n| percent(n, overview.total));
            let line = function.hottest_line.as_deref().and_then(|line| line.rsplit('/').next());
            format!(
                "| {} | {own:.1}% | {inner:.1}% | {total:.1}% | {} |",
                code(&function.name),
                line.map(code).unwrap_or_default()
            )
        }));
    }
    lines.push("\nOwn is a function with the code inlined into it, self is without, and total adds what it calls.".into());
    lines.extend(timings::markdown::sections(profile));
    lines.push(String::new());
    lines.join("\n")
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
