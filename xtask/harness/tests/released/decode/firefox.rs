//! Reads `profile.firefox.json`.

use serde_json::Value;

use super::{items, number, row, stacks_in_order, text};

pub fn decode(file: &Value) -> String {
    let meta = &file["meta"];
    let mut decoded = format!("{}, every {} ms\n", meta["product"], meta["interval"]);
    for thread in items(&file["threads"]) {
        let samples = &thread["samples"];
        let stacks = items(&samples["stack"]).iter().map(|stack| stack_names(meta, thread, stack));
        let weighted: Vec<_> = stacks.zip(items(&samples["weight"]).iter().map(number)).collect();
        let end: f64 = items(&samples["timeDeltas"]).iter().map(|gap| gap.as_f64().unwrap()).sum();
        decoded += &format!("{}, until {end:.3} ms\n", thread["name"]);
        decoded += &stacks_in_order(&weighted);
        decoded.extend(markers(thread));
    }
    decoded
}

/// The frames from the root on, each with its category unless that is the default one.
fn stack_names(meta: &Value, thread: &Value, stack: &Value) -> String {
    let frame = row(&thread["stackTable"]["frame"], stack);
    let function = row(&thread["frameTable"]["func"], frame);
    let name = text(row(&thread["stringArray"], row(&thread["funcTable"]["name"], function)));
    let category = row(&meta["categories"], row(&thread["frameTable"]["category"], frame));
    let name = match text(&category["name"]) {
        "Other" => name.to_owned(),
        category => format!("{name} ({category})"),
    };
    match row(&thread["stackTable"]["prefix"], stack) {
        Value::Null => name,
        caller => format!("{};{name}", stack_names(meta, thread, caller)),
    }
}

fn markers(thread: &Value) -> Vec<String> {
    let (markers, strings) = (&thread["markers"], &thread["stringArray"]);
    let marker = |index: usize| {
        let name = row(strings, &markers["name"][index]);
        let note = row(strings, &markers["data"][index]["text"]);
        let (start, end) = (&markers["startTime"][index], &markers["endTime"][index]);
        format!("  marker {name} {note} {start} {end}\n")
    };
    let mut lines: Vec<_> = (0..items(&markers["name"]).len()).map(marker).collect();
    lines.sort();
    lines
}
