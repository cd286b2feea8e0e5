//! Writes `report.json`, the summary of a run for programs, and `window.json`, which says where the
//! phases began and ended. `docs/numbers.md` explains the fields.

use std::collections::BTreeMap;
use std::ops::Not;

use qperf_format::address::ModuleId;
use qperf_format::event::{Event, EventKind};
use qperf_format::recording::{Mark, Module, Role, SplitPoint};
use serde::Serialize;

use super::overview::{Overview, Usage, seconds};
use super::run_profiles::RunProfiles;
use super::timings::json::Timed;
use crate::query::{Profile, Selection};
use crate::raw::{Place, RawProfile};
use crate::run::RunEnd;
use crate::support::json;
use crate::window::{Boundary, Phase, Trigger};

#[derive(Serialize)]
struct ReportFile<'a> {
    version: u32,
    arch: &'static str,
    #[serde(flatten)]
    event: EventHeader<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    only: Option<&'static str>,
    callchain: &'static str,
    deterministic: bool,
    qemu_version: &'a str,
    command: &'a [String],
    end: &'a RunEnd,
    elfs: Vec<Elf<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unnamed_ranges: Vec<UnnamedRange>,
    ignore: &'a [String],
    phases: Vec<Overview>,
    focus: Option<Focus<'a>>,
    metrics: &'a BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timed: Option<Timed>,
    qemu: Usage,
    warnings: &'a [String],
    other_events: Vec<OtherEvent<'a>>,
}

#[derive(Serialize)]
struct OtherEvent<'a> {
    #[serde(flatten)]
    event: EventHeader<'a>,
    phases: Vec<Overview>,
    warnings: &'a [String],
}

#[derive(Serialize)]
struct EventHeader<'a> {
    event: &'a str,
    unit: &'static str,
    period: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
}

#[derive(Serialize)]
struct Elf<'a> {
    name: &'a str,
    identity: &'a str,
    offsets: Vec<String>,
    /// All of the file's code that ran is in other files too, so another file may be the one that ran.
    #[serde(skip_serializing_if = "Not::not")]
    uncertain: bool,
}

#[derive(Serialize)]
struct UnnamedRange {
    start: String,
    end: String,
    samples: u64,
}

#[derive(Serialize)]
struct Focus<'a> {
    pattern: &'a str,
    #[serde(flatten)]
    overview: Overview,
}

fn header(profile: &Profile) -> EventHeader<'_> {
    let Event { name, unit, period, .. } = profile.event();
    EventHeader { event: name, unit, period: *period, model: profile.cache_model() }
}

fn phases(profile: &Profile) -> Vec<Overview> {
    profile.phases().into_iter().map(|phase| Overview::of(&profile.view(phase))).collect()
}

/// Whether all of the file's code that was seen is in other files too.
fn is_only_shared(raw: &RawProfile, id: ModuleId) -> bool {
    let has_it = |module: &Module| match &module.role {
        Role::Shared(members) => members.iter().any(|member| member.module == id),
        _ => false,
    };
    let is_own = |place: &Place| matches!(place, Place::Known(code) if code.module == id);
    raw.modules.iter().any(has_it) && !raw.places.all.iter().any(is_own)
}

pub fn report_json(&RunProfiles { profile, others, run }: &RunProfiles) -> String {
    let settings = profile.settings();
    let files = profile.raw().modules.iter().filter(|it| !matches!(it.role, Role::Shared(_)));
    let elfs = files.map(|module| {
        let placements = profile.raw().placements.iter().filter(|it| it.module == module.id);
        let offsets = placements.map(|placement| match placement.offset.cast_signed() {
            ..0 => format!("-{:#x}", placement.offset.wrapping_neg()),
            offset => format!("{offset:#x}"),
        });
        Elf {
            name: &module.name,
            identity: &module.identity,
            offsets: offsets.collect(),
            uncertain: is_only_shared(profile.raw(), module.id),
        }
    });
    let unnamed = profile.view(profile.main_selection()).unnamed_ranges().into_iter();
    let unnamed = unnamed.map(|(range, samples)| {
        let [start, end] = [range.start, range.end].map(|address| format!("{address:#x}"));
        UnnamedRange { start, end, samples }
    });
    let focus = profile.options().focus.as_deref();
    json(&ReportFile {
        version: 1,
        arch: settings.arch.name,
        event: header(profile),
        only: settings.only.map(Phase::name),
        callchain: settings.callchain.name(),
        deterministic: run.deterministic,
        qemu_version: &run.qemu_version,
        command: &run.command,
        end: &run.end,
        elfs: elfs.collect(),
        unnamed_ranges: unnamed.collect(),
        ignore: profile.ignored_names(),
        phases: phases(profile),
        focus: focus.map(|pattern| Focus {
            pattern,
            overview: Overview::of(&profile.view(Selection::Focus)),
        }),
        metrics: &profile.raw().metrics.values,
        timed: Timed::of(profile),
        qemu: Usage::of(profile, run),
        warnings: profile.warnings(),
        other_events: Vec::from_iter(others.iter().map(|other| OtherEvent {
            event: header(other),
            phases: phases(other),
            warnings: other.warnings(),
        })),
    })
}

#[derive(Serialize)]
struct WindowFile<'a> {
    version: u32,
    start: Option<BoundaryEntry<'a>>,
    stop: Option<BoundaryEntry<'a>>,
    missing: Option<String>,
    marks: Vec<NamedMark<'a>>,
    end: &'a RunEnd,
}

#[derive(Serialize)]
struct Position {
    console_offset: u64,
    seconds: Option<f64>,
    cpu: Option<u32>,
    instructions: Option<u64>,
}

impl Position {
    fn of(mark: &Mark, profile: &Profile) -> Self {
        let has_instructions =
            profile.settings().events.iter().any(|it| it.kind == EventKind::Instructions);
        Self {
            console_offset: mark.moment.console,
            seconds: Some(seconds(mark.moment.micros)),
            cpu: mark.cpu,
            instructions: has_instructions.then_some(mark.moment.instructions),
        }
    }
}

#[derive(Serialize)]
struct BoundaryEntry<'a> {
    #[serde(flatten)]
    trigger: &'a Trigger,
    #[serde(flatten)]
    position: Position,
}

#[derive(Serialize)]
struct NamedMark<'a> {
    name: &'a str,
    phase: &'static str,
    #[serde(flatten)]
    position: Position,
}

pub fn window_json(&RunProfiles { profile, run, .. }: &RunProfiles) -> String {
    let window = profile.window();
    let marks = profile.raw().named_marks().map(|mark| NamedMark {
        name: &mark.name,
        phase: window.phase_at(mark.moment).name(),
        position: Position::of(mark, profile),
    });
    json(&WindowFile {
        version: 1,
        start: window.start.as_ref().map(|start| boundary_entry(start, Phase::Workload, profile)),
        stop: window.stop.as_ref().map(|stop| boundary_entry(stop, Phase::Post, profile)),
        missing: window.outstanding(),
        marks: marks.collect(),
        end: &run.end,
    })
}

/// A boundary at console text has no time of its own, and gets that of the `next` phase's first sample.
fn boundary_entry<'a>(boundary: &'a Boundary, next: Phase, profile: &Profile) -> BoundaryEntry<'a> {
    let is_boundary = |mark: &&Mark| boundary.point == SplitPoint::Mark(mark.moment.marks);
    let seconds = profile.stats[next as usize].first_micros.map(seconds);
    let position = match profile.raw().marks.iter().find(is_boundary) {
        Some(mark) => Position::of(mark, profile),
        None => {
            Position { console_offset: boundary.console, seconds, cpu: None, instructions: None }
        }
    };
    BoundaryEntry { trigger: &boundary.trigger, position }
}
