//! Writes `report.json`, the machine-readable summary of a run. `docs/numbers.md` explains the fields.

use std::collections::BTreeMap;
use std::ops::Not;

use qperf_format::address::ModuleId;
use qperf_format::event::Event;
use qperf_format::recording::{Module, Role};
use serde::Serialize;

use super::memory::json::Memory;
use super::overview::{Overview, Usage};
use super::run_profiles::RunProfiles;
use super::timings::json::Timed;
use crate::query::{BenchmarkCost, Profile, Selection};
use crate::raw::{Place, RawProfile};
use crate::run::RunEnd;
use crate::support::json;
use crate::window::Phase;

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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    benchmarks: Vec<BenchmarkCost>,
    focus: Option<Focus<'a>>,
    metrics: &'a BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timed: Option<Timed>,
    #[serde(flatten)]
    memory: Memory<'a>,
    qemu: Usage,
    warnings: &'a [String],
    other_events: Vec<OtherEvent<'a>>,
}

#[derive(Serialize)]
struct OtherEvent<'a> {
    #[serde(flatten)]
    event: EventHeader<'a>,
    phases: Vec<Overview>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    benchmarks: Vec<BenchmarkCost>,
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
    /// Whether another file may have run instead, as it has the same bytes wherever this one was seen.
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

/// Whether the file was seen only in code that other files have too, and never in code of its own.
fn is_only_shared(raw: &RawProfile, id: ModuleId) -> bool {
    let has_it = |module: &Module| match &module.role {
        Role::Shared(members) => members.iter().any(|member| member.module == id),
        _ => false,
    };
    let is_own = |place: &Place| matches!(place, Place::Known(code) if code.module == id);
    raw.contents.modules.iter().any(has_it) && !raw.places.all.iter().any(is_own)
}

pub fn report_json(&RunProfiles { profile, others, run }: &RunProfiles) -> String {
    let (settings, contents) = (profile.settings(), &profile.raw().contents);
    let files = contents.modules.iter().filter(|it| !matches!(it.role, Role::Shared(_)));
    let elfs = files.map(|module| {
        let placements = contents.placements.iter().filter(|it| it.module == module.id);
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
        benchmarks: profile.benchmark_costs().to_vec(),
        focus: focus.map(|pattern| Focus {
            pattern,
            overview: Overview::of(&profile.view(Selection::Focus)),
        }),
        metrics: &profile.raw().metrics.values,
        timed: Timed::of(profile),
        memory: Memory::of(profile),
        qemu: Usage::of(profile, run),
        warnings: profile.warnings(),
        other_events: Vec::from_iter(others.iter().map(|other| OtherEvent {
            event: header(other),
            phases: phases(other),
            benchmarks: other.benchmark_costs().to_vec(),
            warnings: other.warnings(),
        })),
    })
}
