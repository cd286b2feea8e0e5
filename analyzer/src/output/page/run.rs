//! The page's data for one run.

use std::collections::BTreeSet;

use qperf_format::recording::MarkKind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::data::{Calls, Data, Page, Tab, Track};
use super::html::html;
use super::sources;
use super::timed::timed;
use crate::model::SiteId;
use crate::output::categories::Categories;
use crate::output::overview::{ignored_note, method_notes};
use crate::output::subject::Subject;
use crate::output::viewers::lane_name;
use crate::query::{Profile, SampleKey, Selection, View};
use crate::run::{RECORDING_FILE, Run};
use crate::support::{grouped, printable};

pub fn page(subject: &Subject) -> String {
    let lines = subject.profile.raw().console.0.iter();
    html(&Page {
        console: lines.map(|line| (line.number, line.text.clone())).collect(),
        events: subject.events().map(|profile| data(profile, subject.run)).collect(),
        timed: timed(subject.profile),
    })
}

fn data(profile: &Profile, run: &Run) -> Data {
    let whole = profile.view(Selection::Whole);
    let marks = profile.raw().marks.iter().filter(|mark| mark.kind == MarkKind::Named);
    let mut data = Data {
        event: printable(profile.event_name()).into(),
        title: profile.title(),
        facts: vec![
            profile.settings().arch.name.into(),
            format!("QEMU {}", run.qemu_version),
            format!("{} samples", grouped(whole.sample_count())),
            run.end.description.clone(),
        ],
        warnings: profile.warnings().into(),
        unit: profile.unit().into(),
        main_tab: profile.main_selection().name().into(),
        step_micros: profile.timeline.step_micros,
        line_micros: profile.line_micros(),
        marks: marks.map(|mark| (printable(&mark.name).into(), mark.moment.micros)).collect(),
        ..Data::default()
    };
    let switches = profile.task_switches(Selection::Whole);
    data.facts.extend(switches.map(|count| format!("{} task switches", grouped(count))));
    data.facts.extend(ignored_note(profile, |name| printable(name).into()));
    data.facts.extend(method_notes(profile));
    add_ticks(&mut data, &whole);
    add_categories(&mut data, profile);
    let others = profile.views().into_iter().filter(|view| view.selection != Selection::Whole);
    data.tabs = [whole].into_iter().chain(others).map(|view| tab(&data, &view)).collect();
    data.sources = sources::lines_of(&data.calls, &run.folder.join(RECORDING_FILE));
    data
}

fn add_ticks(data: &mut Data, whole: &View) {
    let profile = whole.profile;
    let cpus = Vec::from_iter(BTreeSet::from_iter(whole.samples.iter().map(|(key, _)| key.cpu)));
    data.lanes = cpus.iter().map(|&cpu| lane_name(cpu)).collect();
    let focused: FxHashSet<_> =
        profile.view(Selection::Focus).samples.iter().map(|(key, _)| key.stack).collect();

    let (mut known, mut site_frames) = (FxHashMap::default(), FxHashMap::default());
    let (mut micros, mut line) = (0, 0);
    for (tick, weight) in whole.ticks() {
        let key = tick.key;
        let (track, node) = *known.entry(key).or_insert_with(|| {
            data.is_grouped |= whole.group(key).is_some();
            let track = Track {
                part: key.phase.name().into(),
                lane: cpus.partition_point(|&cpu| cpu < key.cpu),
                mode: key.mode.name(),
                is_focused: focused.contains(&key.stack),
                is_base: false,
            };
            (data.tracks.insert_full(track).0, node(&mut data.calls, &mut site_frames, whole, key))
        });
        let ticks = &mut data.ticks;
        ticks.micros.push(tick.micros - micros);
        ticks.line.push(i64::from(tick.line) - line);
        ticks.track.push(track);
        ticks.node.push(node);
        ticks.weight.push(weight);
        (micros, line) = (tick.micros, tick.line.into());
    }
}

fn node(
    calls: &mut Calls,
    site_frames: &mut FxHashMap<SiteId, Vec<u32>>,
    view: &View,
    key: SampleKey,
) -> u32 {
    let sites = &view.profile.sites;
    let group = view.group(key).map(|name| calls.frame(&name, None, false));
    let mut node = group.map_or(0, |frame| calls.child(0, frame));
    for &site in &view.profile.stacks[key.stack as usize].sites {
        let frames = site_frames.entry(site).or_insert_with(|| {
            let frames = sites.get(site).frames.iter().enumerate().map(|(depth, frame)| {
                let source = frame.source.map(|(file, line)| (view.profile.file(file), line));
                calls.frame(sites.label(frame.function), source, depth > 0)
            });
            frames.collect()
        });
        node = frames.iter().fold(node, |parent, &frame| calls.child(parent, frame));
    }
    node
}

fn add_categories(data: &mut Data, profile: &Profile) {
    let Categories { names, of_function } = Categories::of(profile);
    data.categories = names.into_iter().map(String::from).collect();
    data.category_of = ((0..).zip(of_function))
        .filter_map(|(function, category)| Some((profile.sites.label(function).into(), category?)))
        .collect();
}

fn tab(data: &Data, view: &View) -> Tab {
    let mut tab = Tab {
        name: view.selection.name().into(),
        figure: grouped(view.total()),
        tracks: data.tracks_where(|track| match view.selection {
            Selection::Whole => true,
            Selection::Phase(phase) => track.part == phase.name(),
            Selection::Focus => track.is_focused,
        }),
        ..Tab::default()
    };
    match view.selection {
        Selection::Whole => {}
        Selection::Phase(_) => tab.span = view.span_micros().map(|span| [span.start, span.end]),
        Selection::Focus => {
            tab.note =
                printable(view.profile.options().focus.as_deref().unwrap_or_default()).into();
        }
    }
    if view.has_counts() {
        tab.note = "exact".into();
        tab.extra_headings = vec!["Exact self", "Entries"];
        let counted = view.functions().into_iter().map(|function| {
            (function.name, [Some(function.self_cost.into()), function.entries.map(i128::from)])
        });
        tab.extra = counted.collect();
        tab.extra_headings.truncate(1 + usize::from(view.has_entries()));
    }
    tab
}
