//! Writes `profile.firefox.json`, for the Firefox Profiler: a track for each vCPU, with phases and
//! console lines as markers.

use std::collections::{BTreeMap, BTreeSet};

use fxprof_processed_profile::{
    self as firefox, CategoryColor, CategoryHandle, CpuDelta, Frame, FrameFlags, FrameInfo,
    MarkerFieldFlags, MarkerFieldFormat, MarkerLocations, MarkerTiming, ReferenceTimestamp,
    SamplingInterval, StaticSchemaMarker, StaticSchemaMarkerField, StringHandle, ThreadHandle,
    Timestamp,
};
use rustc_hash::FxHashMap;

use super::categories::Categories;
use super::firefox_lines::{numbered_label, resolve_labels};
use super::viewers::cpu_name;
use crate::query::{Profile, Selection, View};
use crate::support::{Map, grouped};

const COLOURS: [CategoryColor; 8] = [
    CategoryColor::Blue,
    CategoryColor::Orange,
    CategoryColor::Green,
    CategoryColor::Purple,
    CategoryColor::Yellow,
    CategoryColor::Red,
    CategoryColor::LightBlue,
    CategoryColor::Brown,
];

pub fn json(profile: &Profile) -> Vec<u8> {
    let view = profile.view(Selection::Whole);
    let quantum = quantum(&view);
    let title =
        format!("{} (a sample is {} {})", profile.title(), grouped(quantum), profile.unit());
    let mean_gap = profile.timeline.end_micros() / view.sample_count().max(1);
    let mut out = firefox::Profile::new(
        &title,
        ReferenceTimestamp::from_millis_since_unix_epoch(0.0),
        SamplingInterval::from_nanos(mean_gap.max(1).saturating_mul(1000)),
    );
    out.set_symbolicated(true);
    let process = out.add_process(&profile.title(), 1, at(0));
    let cpus: BTreeSet<_> = view.samples.iter().map(|(key, _)| key.cpu).collect();
    let mut threads = BTreeMap::new();
    for (cpu, id) in cpus.into_iter().zip(1..) {
        let thread = out.add_thread(process, id, at(0), false);
        out.set_thread_name(thread, &cpu_name(cpu));
        out.add_initial_visible_thread(thread);
        threads.insert(cpu, thread);
    }

    let categories = categories(profile, &mut out);
    let mut frames = Map::default();
    let mut stacks = FxHashMap::default();
    for (tick, _) in view.ticks() {
        let thread = threads[&tick.key.cpu];
        let stack = *stacks.entry(tick.key).or_insert_with(|| {
            let group =
                view.group(tick.key).map(|name| label(&mut out, &name, CategoryHandle::OTHER));
            let calls = Vec::from_iter(profile.frames(tick.key.stack).map(|&frame| {
                let (number, category) = (frames.len(), categories[frame.function as usize]);
                // The crate cannot give a frame its file and line, so `resolve_labels` adds those
                // later.
                let new = || label(&mut out, &numbered_label(number), category);
                frames.entry(frame).or_insert_with(new).clone()
            }));
            out.intern_stack_frames(thread, group.into_iter().chain(calls))
        });
        let weight = i32::try_from(tick.amount.weight.div_ceil(quantum)).unwrap_or(i32::MAX);
        out.add_sample(thread, at(tick.micros), stack, CpuDelta::ZERO, weight);
    }
    if let Some(&first) = threads.values().next() {
        add_markers(profile, &mut out, first);
    }
    let frames = Vec::from_iter(frames.into_keys());
    let json = serde_json::to_vec(&out).and_then(|json| resolve_labels(&json, &frames, &view));
    json.expect("plain data with text keys")
}

/// The weight that one of the viewer's samples stands for: the greatest common divisor of the
/// weights, or more if a sample would not fit the viewer's 32 bits.
fn quantum(view: &View) -> u64 {
    let (mut divisor, mut heaviest) = (0, 1);
    for mut weight in view.ticks().map(|(tick, _)| tick.amount.weight) {
        heaviest = heaviest.max(weight);
        while weight > 0 {
            (divisor, weight) = (weight, divisor % weight);
        }
    }
    divisor.max(heaviest.div_ceil(i32::MAX as u64))
}

fn at(micros: u64) -> Timestamp {
    Timestamp::from_nanos_since_reference(micros.saturating_mul(1000))
}

fn label(out: &mut firefox::Profile, name: &str, category: CategoryHandle) -> FrameInfo {
    let frame = Frame::Label(out.intern_string(name));
    FrameInfo { frame, category_pair: category.into(), flags: FrameFlags::empty() }
}

/// The category of each function.
fn categories(profile: &Profile, out: &mut firefox::Profile) -> Vec<CategoryHandle> {
    let Categories { names, of_function } = Categories::of(profile);
    let coloured = names.iter().zip(COLOURS.into_iter().cycle());
    let handles: Vec<_> = coloured.map(|(name, colour)| out.add_category(name, colour)).collect();
    of_function.into_iter().map(|it| it.map_or(CategoryHandle::OTHER, |at| handles[at])).collect()
}

fn add_markers(profile: &Profile, out: &mut firefox::Profile, thread: ThreadHandle) {
    let mut add = |name: &str, text: &str, timing| {
        let marker = TextMarker { name: out.intern_string(name), text: out.intern_string(text) };
        out.add_marker(thread, timing, marker);
    };
    for phase in profile.phases() {
        if let Some(span) = profile.view(phase).span_micros() {
            add("Phase", phase.name(), MarkerTiming::Interval(at(span.start), at(span.end)));
        }
    }
    for (line, micros) in profile.raw().console.0.iter().zip(profile.line_micros()).skip(1) {
        add("Console", &line.text, MarkerTiming::Instant(at(micros)));
    }
    for mark in profile.raw().named_marks() {
        add("Mark", &mark.name, MarkerTiming::Instant(at(mark.moment.micros)));
    }
}

struct TextMarker {
    name: StringHandle,
    text: StringHandle,
}

impl StaticSchemaMarker for TextMarker {
    const UNIQUE_MARKER_TYPE_NAME: &'static str = "qperf";
    const LOCATIONS: MarkerLocations = MarkerLocations::MARKER_CHART
        .union(MarkerLocations::MARKER_TABLE)
        .union(MarkerLocations::TIMELINE_OVERVIEW);
    const CHART_LABEL: Option<&'static str> = Some("{marker.data.text}");
    const TABLE_LABEL: Option<&'static str> = Some("{marker.data.text}");
    const FIELDS: &'static [StaticSchemaMarkerField] = &[StaticSchemaMarkerField {
        key: "text",
        label: "Text",
        format: MarkerFieldFormat::String,
        flags: MarkerFieldFlags::SEARCHABLE,
    }];

    fn name(&self, _: &mut firefox::Profile) -> StringHandle {
        self.name
    }

    fn category(&self, _: &mut firefox::Profile) -> CategoryHandle {
        CategoryHandle::OTHER
    }

    fn string_field_value(&self, _: u32) -> StringHandle {
        self.text
    }

    fn number_field_value(&self, _: u32) -> f64 {
        unreachable!("its one field is text")
    }
}
