//! Stacks as plain text, for a terminal or a pipe.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::query::View;
use crate::support::{grouped, percent};

#[derive(Default)]
struct Node<'a> {
    total: u64,
    self_cost: u64,
    children: BTreeMap<&'a str, usize>,
}

/// Callers above their callees, the heaviest first, without those under `--min-percent`.
pub fn call_tree(view: &View) -> String {
    let profile = view.profile;
    let stacks = view.function_stacks();
    let mut nodes = vec![Node::default()];
    for ((group, functions), weight) in &stacks {
        let names = functions.iter().map(|&function| profile.sites.label(function));
        let mut at = 0;
        nodes[at].total += weight;
        for name in group.as_deref().into_iter().chain(names) {
            let unused = nodes.len();
            at = *nodes[at].children.entry(name).or_insert(unused);
            if at == unused {
                nodes.push(Node::default());
            }
            nodes[at].total += weight;
        }
        nodes[at].self_cost += weight;
    }

    let whole = nodes[0].total;
    let mut text = format!("{:>7}{:>8}{:>16}  function\n", "total", "self", profile.unit());
    let mut pending = vec![(view.selection.name(), 0, 0)];
    while let Some((name, at, depth)) = pending.pop() {
        let node = &nodes[at];
        let [total, inner] = [node.total, node.self_cost].map(|cost| percent(cost, whole));
        if depth > 0 && total < profile.options().min_percent {
            continue;
        }
        let (weight, indent) = (grouped(node.total), "  ".repeat(depth));
        text += &format!("{total:>6.2}%{inner:>7.2}%{weight:>16}  {indent}{name}\n");
        let mut children: Vec<_> = node.children.iter().collect();
        children.sort_by_key(|&(_, &child)| Reverse(nodes[child].total));
        pending.extend(children.into_iter().rev().map(|(&name, &child)| (name, child, depth + 1)));
    }
    text
}

/// The stacks as DTrace prints an aggregation: leaf first, then the weight, the heaviest last.
pub fn dtrace_stacks(view: &View) -> String {
    let mut stacks: Vec<_> = view.folded_stacks().into_iter().collect();
    stacks.sort_by_key(|&(_, weight)| weight);
    let mut text = format!("qperf: {} in the {}\n", view.profile.unit(), view.selection.name());
    for (stack, weight) in stacks {
        text.push('\n');
        for name in stack.rsplit(';') {
            // Readers cut a frame at its last `+`, and take a bare number for the weight.
            let is_misread = name.contains('+') || name.parse::<u64>().is_ok();
            text.extend(["              ", name, if is_misread { "+0x0\n" } else { "\n" }]);
        }
        text += &format!("{weight:>17}\n");
    }
    text
}
