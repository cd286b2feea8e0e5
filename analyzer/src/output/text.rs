//! Prints stacks as plain text, for `report --format tree` and `--format raw`.

use std::cmp::Reverse;

use itertools::Itertools;

use super::folded::folded_name;
use crate::query::View;
use crate::support::{ROOT, grouped, percent};

/// An indented call tree, the heaviest callee first, without the frames below `--min-percent`.
pub fn call_tree(view: &View) -> String {
    let stacks = view.stacks(str::to_owned);
    let (totals, root) = (stacks.totals(), view.name());
    let mut text = format!("{:>7}{:>8}{:>16}  function\n", "total", "self", view.profile.unit());
    for (row, depth) in stacks.depth_first(|row| Reverse(totals[row])) {
        let [total, inner] = [totals[row], stacks.weight(row)].map(|it| percent(it, totals[ROOT]));
        if row == ROOT || total >= view.profile.options().min_percent {
            let name = if row == ROOT { &root } else { stacks.name(row) };
            let (weight, indent) = (grouped(totals[row]), "  ".repeat(depth));
            text += &format!("{total:>6.2}%{inner:>7.2}%{weight:>16}  {indent}{name}\n");
        }
    }
    text
}

/// The stacks as DTrace prints an aggregation: leaf first, then the weight, the heaviest last.
pub fn dtrace_stacks(view: &View) -> String {
    let stacks = view.stacks(folded_name);
    let mut text = format!("qperf: {} in the {}\n", view.profile.unit(), view.name());
    for (row, weight) in stacks.sorted().sorted_by_key(|&(_, weight)| weight) {
        text.push('\n');
        for name in stacks.path(row).into_iter().rev() {
            // Parsers take the text after a last `+` for an offset, and a bare number for the weight.
            let is_misread = name.contains('+') || name.parse::<u64>().is_ok();
            text.extend(["              ", name, if is_misread { "+0x0\n" } else { "\n" }]);
        }
        text += &format!("{weight:>17}\n");
    }
    text
}
