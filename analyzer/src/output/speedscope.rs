//! Writes `profile.speedscope.json`, which has a profile in time order for each phase and group.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::viewers::is_measure;
use crate::query::{FunctionId, Profile, View};
use crate::raw::Tick;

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

#[derive(Default, Serialize)]
#[serde(tag = "type", rename = "sampled", rename_all = "camelCase")]
struct Sampled<'a> {
    name: String,
    unit: &'static str,
    start_value: u64,
    end_value: u64,
    samples: Vec<&'a [FunctionId]>,
    weights: Vec<u64>,
}

pub fn json(profile: &Profile) -> Vec<u8> {
    // The format lists each sample's functions in full.
    let stacks = (0..profile.stacks.len() as u32).map(|it| profile.functions(it).collect_vec());
    let stacks = stacks.collect_vec();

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

fn by_group<'a>(view: &View, stacks: &'a [Vec<FunctionId>]) -> Vec<Sampled<'a>> {
    let (selection, unit) = (view.selection.name(), view.profile.unit());
    let mut groups = BTreeMap::new();
    // Samples are sorted by vCPU, because interleaving them would split every call into slivers.
    for (Tick { key, amount, .. }, _) in view.ticks().sorted_by_key(|(tick, _)| tick.key.cpu) {
        let group = groups.entry(view.group(key)).or_insert_with_key(|group| Sampled {
            name: group.as_ref().map_or(selection.into(), |group| format!("{selection}, {group}")),
            unit: if is_measure(unit) { unit } else { "none" },
            ..Sampled::default()
        });
        let stack = &stacks[key.stack as usize][..];
        if group.samples.last() != Some(&stack) {
            group.samples.push(stack);
            group.weights.push(0);
        }
        group.weights[group.samples.len() - 1] += amount.weight;
        group.end_value += amount.weight;
    }
    groups.into_values().collect()
}

/// A frame for each function, at the lowest of its sampled lines. A frame for each line would split
/// the function in the viewer.
fn frames(profile: &Profile) -> Vec<Frame<'_>> {
    let sites = &profile.sites;
    let frames = sites.all().iter().flat_map(|site| &site.frames);
    let sources = frames.filter_map(|frame| Some((frame.function, frame.source?)));
    let first = sources.into_grouping_map().min_by_key(|_, &(file, line)| (line, file));
    let frame = |function| {
        let (file, line) = first.get(&function).map(|it| (profile.file(it.0), it.1)).unzip();
        Frame { name: sites.label(function), file, line }
    };
    sites.functions().map(frame).collect()
}
