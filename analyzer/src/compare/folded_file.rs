//! Reads folded stacks, ours or another tool's.

use std::collections::BTreeMap;

use crate::support::printable;

/// Leaves room to add and subtract totals.
const MAX_TOTAL: u64 = 1 << 62;

pub(super) fn parse(text: &str) -> Result<BTreeMap<String, u64>, String> {
    let mut stacks = BTreeMap::new();
    let mut total = 0_u64;
    let lines = text.lines().flat_map(|line| line.split('\r')).map(str::trim).zip(1..);
    for (line, number) in lines.filter(|(line, _)| !line.is_empty() && !line.starts_with("# ")) {
        let split = line.rsplit_once([' ', '\t']);
        let parsed =
            split.and_then(|(stack, weight)| Some((stack.trim_end(), weight.parse::<u64>().ok()?)));
        let Some((stack, weight)) = parsed else {
            let start: String = line.chars().take(60).collect();
            return Err(format!(
                "line {number} is not a stack and a whole number, as in \"main;work 100\": {}\n  \
                 give a run folder, a baseline or a file of folded stacks",
                printable(&start)
            ));
        };
        total = total.saturating_add(weight);
        if total > MAX_TOTAL {
            return Err(format!("its weights pass the limit of 2^62 at line {number}"));
        }
        *stacks.entry(printable(stack).into_owned()).or_default() += weight;
    }
    if stacks.is_empty() { Err("it holds no stacks".into()) } else { Ok(stacks) }
}
