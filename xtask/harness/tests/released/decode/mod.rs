//! Turns each output into text that has its figures, but not the order or the ids of its tables.

mod firefox;
mod pprof;
mod speedscope;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::transcript::flame_graph_frames;

/// What must stay the same in the file with this name.
pub fn comparable(name: &str, bytes: &[u8]) -> String {
    let json = || serde_json::from_slice::<Value>(bytes).unwrap();
    let text = || String::from_utf8(bytes.to_vec()).unwrap();
    match name {
        "profile.speedscope.json" => speedscope::decode(&json()),
        "profile.firefox.json" => firefox::decode(&json()),
        "profile.pb.gz" => pprof::decode(bytes),
        // Only the names of these are pinned.
        ".qperf-files" | "flamegraph.html" | "diff.html" => String::new(),
        _ if name.ends_with(".svg") => flame_graph_frames(&text()),
        _ if name.ends_with(".json") => format!("{}\n", json()),
        _ => text(),
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is not a list"))
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a whole number"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a text"))
}

/// A row of a table, by its index in another.
fn row<'a>(table: &'a Value, index: &Value) -> &'a Value {
    &items(table)[number(index) as usize]
}

/// A line for each distinct stack with its weight, and then the order in which the stacks ran, as
/// the numbers of those lines.
fn stacks_in_order(samples: &[(String, u64)]) -> String {
    let mut weights = BTreeMap::<&str, u64>::new();
    for (stack, weight) in samples {
        *weights.entry(stack).or_default() += weight;
    }
    let line_of = |stack: &str| weights.keys().position(|known| *known == stack).unwrap() + 1;
    let mut order: Vec<_> = samples.iter().map(|(stack, _)| line_of(stack).to_string()).collect();
    order.dedup();
    let lines = weights.iter().map(|(stack, weight)| format!("  {stack} {weight}\n"));
    format!("{}  order: {}\n", lines.collect::<String>(), order.join(" "))
}
