//! Reads `profile.speedscope.json`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{items, number, row, stacks_in_order, text};

pub fn decode(file: &Value) -> String {
    let (frames, profiles) = (&file["shared"]["frames"], &file["profiles"]);
    let first = &row(profiles, &file["activeProfileIndex"])["name"];
    let mut decoded = format!("{} {}, which opens at {first}\n", file["$schema"], file["name"]);
    let mut sources = BTreeSet::new();
    for profile in items(profiles) {
        let mut samples = Vec::new();
        for (stack, weight) in items(&profile["samples"]).iter().zip(items(&profile["weights"])) {
            let stack: Vec<_> = items(stack).iter().map(|index| row(frames, index)).collect();
            for frame in &stack {
                sources.insert(format!("{} {} {}\n", frame["name"], frame["file"], frame["line"]));
            }
            let names: Vec<_> = stack.iter().map(|frame| text(&frame["name"])).collect();
            samples.push((names.join(";"), number(weight)));
        }
        let facts = ["name", "type", "unit", "startValue", "endValue"];
        decoded += &(facts.map(|key| profile[key].to_string()).join(" ") + "\n");
        decoded += &stacks_in_order(&samples);
    }
    decoded.extend(sources);
    decoded
}
