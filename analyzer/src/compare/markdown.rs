//! `diff.md`, short enough for a comment on a pull request.

use std::collections::BTreeMap;

use super::comparison::{FunctionChange, Presence};
use super::{Comparison, PhaseChange};
use crate::output::{code, folded_name, grouped, prose};

const MAIN_ROWS: usize = 8;
const OTHER_ROWS: usize = 3;
const CALLERS_SHOWN: usize = 4;
const LONGEST_NAME: usize = 120;

impl Comparison {
    /// `findings` are the limits that were broken. They follow the causes.
    pub fn markdown(&self, findings: &[String]) -> String {
        let main = self.main();
        let scaled =
            if self.is_normalized { ", with the base scaled to the same total" } else { "" };
        let mut lines = vec![format!(
            "### {} {}: {}{scaled}\n",
            main.name,
            self.unit,
            main.total.describe_with_doubt()
        )];
        lines.extend(causes(main, MAIN_ROWS));
        lines.extend(
            findings.iter().map(|finding| format!("**Over the limit:** {}\n", prose(finding))),
        );
        lines.push("| Phase | Base | New | Change |\n|---|--:|--:|---|".into());
        lines.extend(self.phases.iter().map(|PhaseChange { name, total, .. }| {
            format!(
                "| {name} | {} | {} | {} |",
                grouped(total.base),
                grouped(total.new),
                total.describe_with_doubt()
            )
        }));
        lines.push(String::new());
        let moved: Vec<_> =
            self.metrics.iter().filter(|(_, change)| change.delta() != 0).take(MAIN_ROWS).collect();
        if !moved.is_empty() {
            lines.push("| Guest figure | Base | New | Change |\n|---|--:|--:|---|".into());
            lines.extend(moved.into_iter().map(|(metric, change)| {
                format!(
                    "| {} | {} | {} | {} |",
                    name(metric),
                    grouped(change.base),
                    grouped(change.new),
                    change.describe()
                )
            }));
            lines.push(String::new());
        }
        let others = self.phases[1..].iter().filter(|phase| phase.name != super::Snapshot::WHOLE);
        for phase in others.filter(|phase| phase.total.is_significant()) {
            lines.push(format!("#### {}\n", phase.name));
            lines.extend(causes(phase, OTHER_ROWS));
        }
        lines.extend(
            self.warnings.iter().map(|warning| format!("> **Warning:** {}.\n", prose(warning))),
        );
        lines.join("\n")
    }
}

impl PhaseChange {
    /// The functions whose own cost moved most, in the order of `functions`, and how many more moved.
    pub fn causes(&self, count: usize) -> (Vec<&FunctionChange>, usize) {
        let mut moved: Vec<_> = self
            .functions
            .iter()
            .filter(|function| function.own.is_significant())
            .enumerate()
            .collect();
        let more = moved.len().saturating_sub(count);
        moved.sort_by_key(|&(index, function)| (index > 0, -function.own.delta().abs()));
        moved.truncate(count);
        moved.sort_by_key(|&(index, _)| index);
        (moved.into_iter().map(|(_, function)| function).collect(), more)
    }

    /// The callers, outermost first, through which a function changed most; where the stacks are
    /// too coarse to show that, those through which it mostly runs.
    pub(super) fn call_path(&self, function: &FunctionChange) -> Option<Vec<&str>> {
        let name = folded_name(&function.name);
        let mut paths = BTreeMap::<Vec<&str>, [i128; 2]>::new();
        for (side, part) in [&self.base, &self.new].into_iter().enumerate() {
            for (stack, &weight) in part.stacks.iter().filter(|(stack, _)| stack.contains(&name)) {
                let frames: Vec<_> = stack.split(';').collect();
                if let Some(depth) = frames.iter().position(|&frame| frame == name) {
                    paths.entry(frames[..depth].to_vec()).or_default()[side] += i128::from(weight);
                }
            }
        }
        let direction = function.own.delta().signum();
        let shows_change = !self.base.stacks.is_empty() && function.total.is_significant();
        let score = |[base, new]: [i128; 2]| {
            if shows_change { direction * (new - base) } else { base + new }
        };
        paths.into_iter().max_by_key(|&(_, weights)| score(weights)).map(|(path, _)| path)
    }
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
