//! `report.md`, and the escaping that any Markdown output needs.

use super::report::{Part, Usage};
use super::{grouped, percent};
use crate::Profile;
use crate::names::printable;
use crate::run::Run;

pub fn report(profile: &Profile, run: &Run) -> String {
    let settings = &profile.header.settings;
    let programs: Vec<_> = settings.modules.iter().map(|module| code(&module.name)).collect();
    let mut lines = vec![
        format!(
            "# Profile of {}\n",
            if programs.is_empty() { "a guest".into() } else { programs.join(", ") }
        ),
        format!(
            "{} on QEMU {}, event {} with a period of {}. End of the run: {}.\n",
            settings.arch.name,
            prose(&run.qemu_version),
            code(&settings.event.name()),
            grouped(settings.period),
            prose(&run.end.description)
        ),
    ];
    lines.extend(
        profile.warnings().iter().map(|warning| format!("> **Warning:** {}.\n", prose(warning))),
    );

    let parts: Vec<_> = profile.views().iter().map(Part::of).collect();
    lines.push(format!(
        "| Phase | Total, in {} | Share | Samples | Without a name |\n|---|--:|--:|--:|--:|",
        profile.unit()
    ));
    lines.extend(parts.iter().map(|part| {
        let Part { name, percent, unresolved, .. } = part;
        let unnamed = unresolved.no_elf.percent + unresolved.no_symbol.percent;
        let (total, samples) = (grouped(part.total), grouped(part.samples));
        format!("| {name} | {total} | {percent:.1}% | {samples} | {unnamed:.1}% |")
    }));
    if !profile.metrics.is_empty() {
        lines.push("\n| Guest figure | Value |\n|---|--:|".into());
        lines.extend(
            profile
                .metrics
                .iter()
                .map(|(name, &value)| format!("| {} | {} |", code(name), grouped(value))),
        );
    }
    if let Usage { wall_seconds, cpu_seconds: Some(cpu), peak_memory_bytes: Some(bytes) } =
        Usage::of(profile, run)
    {
        lines.push(format!("\nQEMU ran for {wall_seconds:.1} s, and used {cpu:.1} s of CPU time and at most {} MiB.", bytes >> 20));
    }
    for part in parts.iter().filter(|part| !part.hottest.is_empty()) {
        let pattern = profile.options.focus.as_deref().filter(|_| part.name == "focus");
        lines.push(format!(
            "\n## {}{}\n",
            part.name,
            pattern.map(|text| format!(" {}", code(text))).unwrap_or_default()
        ));
        lines
            .push("| Function | Own | Self | Total | Hottest line |\n|---|--:|--:|--:|---|".into());
        lines.extend(part.hottest.iter().map(|function| {
            let [own, inner, total] =
                [function.own, function.self_cost, function.total].map(|n| percent(n, part.total));
            let line = function.hottest_line.as_deref().and_then(|line| line.rsplit('/').next());
            format!(
                "| {} | {own:.1}% | {inner:.1}% | {total:.1}% | {} |",
                code(&function.name),
                line.map(code).unwrap_or_default()
            )
        }));
    }
    lines.push("\nOwn is a function with the code inlined into it, self is without, and total adds what it calls.\n".into());
    lines.join("\n")
}

/// A code span that is safe in a table cell.
pub fn code(text: &str) -> String {
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) = ("`".repeat(longest_run + 1), if longest_run > 0 { " " } else { "" });
    format!("{fence}{pad}{}{pad}{fence}", printable(text).replace('|', "\\|"))
}

pub fn prose(text: &str) -> String {
    let escaped = |c: char| "\\`*_[]<>&|~$@#".contains(c).then_some('\\').into_iter().chain([c]);
    printable(text).chars().flat_map(escaped).collect()
}
