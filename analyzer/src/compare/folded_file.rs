//! Parses a file of folded stacks, from qperf or another tool, with lines such as `main;work 100`.

use std::collections::BTreeMap;

use crate::support::{Stacks, printable};

/// The limit leaves room to add and subtract totals without overflow.
const MAX_TOTAL: u64 = 1 << 62;

pub(super) fn parse(text: &str) -> Result<Stacks, String> {
    let mut stacks = BTreeMap::new();
    let mut total = 0_u64;
    let lines = text.lines().flat_map(|line| line.split('\r')).map(str::trim).zip(1..);
    for (line, number) in lines.filter(|(line, _)| !line.is_empty() && !is_comment(line)) {
        let (stack, weight) = stack_and_weight(line).map_err(|(cause, cure)| {
            let start: String = line.chars().take(60).collect();
            format!("line {number} {cause}: {}\n  {cure}", printable(&start))
        })?;
        total = total.saturating_add(weight);
        if total > MAX_TOTAL {
            return Err(format!("its weights pass the limit of 2^62 at line {number}"));
        }
        *stacks.entry(printable(stack).into_owned()).or_default() += weight;
    }
    // A frame's name may end in a number, but if every leaf's does, the number is a second weight.
    let ends_in_number = |stack: &String| split_last(stack).is_some_and(|it| is_decimal(it.1));
    if stacks.is_empty() {
        Err("it holds no stacks".into())
    } else if stacks.keys().all(ends_in_number) {
        Err("each line has two weights, so it is a comparison already; give the two files that it was made of".into())
    } else {
        Ok(Stacks::from_folded(&stacks))
    }
}

/// A stack can start with `#` too, as under a task "#1". qperf writes a leading "# " as "#_".
fn is_comment(line: &str) -> bool {
    line.starts_with("# ")
        || line.starts_with('#') && !line.starts_with("#_") && !line.contains(';')
}

fn split_last(text: &str) -> Option<(&str, &str)> {
    text.rsplit_once([' ', '\t']).map(|(rest, last)| (rest.trim_end(), last))
}

fn is_decimal(text: &str) -> bool {
    text.starts_with(|it: char| it.is_ascii_digit()) && text.parse::<f64>().is_ok()
}

/// Splits a line into its stack and its weight. The error has the cause and the cure.
fn stack_and_weight(line: &str) -> Result<(&str, u64), (&'static str, &'static str)> {
    let (stack, weight) = split_last(line).unwrap_or_default();
    let (whole, fraction) = weight.split_once('.').unwrap_or((weight, ""));
    match whole.parse() {
        Ok(weight) if fraction.bytes().all(|digit| digit == b'0') => Ok((stack, weight)),
        _ if is_decimal(weight) && weight.contains('.') => {
            Err(("has a fractional weight", "scale the weights of both files to whole numbers"))
        }
        _ => Err((
            "is not a stack and a whole number, as in \"main;work 100\"",
            "give a run folder, a baseline or a file of folded stacks",
        )),
    }
}
