//! `profile.speedscope.json`: a profile for each phase and group, in time order.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use super::viewers::is_measure;
use crate::query::{FunctionId, Profile, View};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct File<'a> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    exporter: &'static str,
    name: String,
    active_profile_index: usize,
    shared: Shared<'a>,
    profiles: Vec<Sampled<'a>>,
}

#[derive(Serialize)]
struct Shared<'a> {
    frames: Vec<Frame<'a>>,
}

#[derive(Serialize)]
struct Frame<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "sampled", rename_all = "camelCase")]
struct Sampled<'a> {
    name: String,
    unit: &'static str,
    start_value: u64,
    end_value: u64,
    samples: Vec<&'a [FunctionId]>,
    weights: Vec<u64>,
}

/// The distinct stacks of functions, and which of them each of the profile's stacks is.
struct Stacks {
    distinct: IndexSet<Vec<FunctionId>, FxBuildHasher>,
    of_stack: Vec<usize>,
}

pub fn json(profile: &Profile) -> Vec<u8> {
    let mut distinct = IndexSet::default();
    let of_stack = (0..profile.stacks.len() as u32)
        .map(|stack| distinct.insert_full(profile.frames(stack).map(|f| f.function).collect()).0)
        .collect();
    let stacks = Stacks { distinct, of_stack };

    let (mut profiles, mut active_profile_index) = (Vec::new(), 0);
    for view in profile.views() {
        let groups = by_group(&view, &stacks);
        if view.selection == profile.main_selection() && !groups.is_empty() {
            active_profile_index = profiles.len();
        }
        profiles.extend(groups);
    }
    let file = File {
        schema: "https://www.speedscope.app/file-format-schema.json",
        exporter: concat!("qperf@", env!("CARGO_PKG_VERSION")),
        name: format!("{}, in {}", profile.title(), profile.unit()),
        active_profile_index,
        shared: Shared { frames: frames(profile) },
        profiles,
    };
    serde_json::to_vec(&file).expect("plain data with text keys")
}

fn by_group<'a>(view: &View, stacks: &'a Stacks) -> Vec<Sampled<'a>> {
    // vCPUs run side by side. Interleaving them would cut every call into slivers.
    let mut ticks: Vec<_> = view.ticks().collect();
    ticks.sort_by_key(|(tick, _)| tick.key.cpu);
    let mut groups = BTreeMap::<_, Vec<(usize, u64)>>::new();
    for (tick, weight) in ticks {
        let stack = stacks.of_stack[tick.key.stack as usize];
        let runs = groups.entry(view.group(tick.key)).or_default();
        match runs.last_mut() {
            Some((last, total)) if *last == stack => *total += weight,
            _ => runs.push((stack, weight)),
        }
    }
    let (selection, unit) = (view.selection.name(), view.profile.unit());
    let sampled = |(group, runs): (Option<String>, Vec<(usize, u64)>)| Sampled {
        name: group.map_or(selection.into(), |group| format!("{selection}, {group}")),
        unit: if is_measure(unit) { unit } else { "none" },
        start_value: 0,
        end_value: runs.iter().map(|(_, weight)| weight).sum(),
        samples: runs.iter().map(|&(stack, _)| &stacks.distinct[stack][..]).collect(),
        weights: runs.iter().map(|&(_, weight)| weight).collect(),
    };
    groups.into_iter().map(sampled).collect()
}

/// A frame for each function, at the first of its lines that was seen. A frame for each line would
/// split the function in the viewer.
fn frames(profile: &Profile) -> Vec<Frame<'_>> {
    let sites = &profile.sites;
    let mut first = FxHashMap::default();
    for frame in sites.all().iter().flat_map(|site| &site.frames) {
        if let Some((file, line)) = frame.source {
            let known = first.entry(frame.function).or_insert((line, file));
            *known = (line, file).min(*known);
        }
    }
    let frame = |function| Frame {
        name: sites.label(function),
        file: first.get(&function).map(|&(_, file)| profile.file(file)),
        line: first.get(&function).map(|&(line, _)| line),
    };
    (0..sites.function_count() as FunctionId).map(frame).collect()
}
