//! `report.json` and `window.json`.

use std::collections::BTreeMap;

use qperf_format::recording::{Cut, Mark, MarkKind};
use qperf_format::settings::Event;
use serde::Serialize;

use super::stats::Unresolved;
use super::{json, percent};
use crate::run::{Run, RunEnd};
use crate::window::{Boundary, Trigger};
use crate::{FunctionCost, Phase, Profile, Selection, View};

#[derive(Serialize)]
struct Report<'a> {
    version: u32,
    arch: &'static str,
    event: String,
    unit: &'static str,
    period: u64,
    callchain: &'static str,
    deterministic: bool,
    qemu_version: &'a str,
    command: &'a [String],
    end: &'a RunEnd,
    elfs: Vec<Elf<'a>>,
    phases: Vec<Part>,
    focus: Option<Focus<'a>>,
    metrics: &'a BTreeMap<String, u64>,
    qemu: Usage,
    warnings: &'a [String],
}

/// What QEMU cost the host. A recording without an end has only the first.
#[derive(Serialize)]
pub(super) struct Usage {
    pub wall_seconds: f64,
    pub cpu_seconds: Option<f64>,
    pub peak_memory_bytes: Option<u64>,
}

impl Usage {
    pub fn of(profile: &Profile, run: &Run) -> Self {
        Self {
            wall_seconds: run.end.seconds,
            cpu_seconds: profile.summary.map(|summary| seconds(summary.cpu_micros)),
            peak_memory_bytes: profile.summary.map(|summary| summary.peak_memory_bytes),
        }
    }
}

#[derive(Serialize)]
struct Elf<'a> {
    name: &'a str,
    identity: &'a str,
    offsets: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Part {
    pub name: &'static str,
    pub samples: u64,
    pub total: u64,
    pub exact: bool,
    pub percent: f64,
    pub unresolved: Unresolved,
    pub hottest: Vec<FunctionCost>,
}

impl Part {
    pub fn of(view: &View) -> Self {
        let total = view.total();
        let mut hottest = view.functions();
        hottest.retain(|function| function.own > 0);
        hottest.truncate(view.profile.options.top);
        Self {
            name: view.selection.name(),
            samples: view.sample_count(),
            total,
            exact: view.is_exact(),
            percent: percent(total, view.profile.view(Selection::Whole).total()),
            unresolved: view.unresolved(),
            hottest,
        }
    }
}

#[derive(Serialize)]
struct Focus<'a> {
    pattern: &'a str,
    #[serde(flatten)]
    part: Part,
}

pub fn report_json(profile: &Profile, run: &Run) -> String {
    let settings = &profile.header.settings;
    let elfs = settings.modules.iter().zip(0..).map(|(module, index)| {
        let placements = profile.placements.iter().filter(|placement| placement.module == index);
        let offsets = placements.map(|placement| match placement.offset.cast_signed() {
            ..0 => format!("-{:#x}", placement.offset.wrapping_neg()),
            offset => format!("{offset:#x}"),
        });
        Elf { name: &module.name, identity: &module.identity, offsets: offsets.collect() }
    });
    let focus = profile.options.focus.as_deref();
    json(&Report {
        version: 1,
        arch: settings.arch.name,
        event: settings.event.name(),
        unit: profile.unit(),
        period: settings.period,
        callchain: settings.callchain.name(),
        deterministic: run.deterministic,
        qemu_version: &run.qemu_version,
        command: &run.command,
        end: &run.end,
        elfs: elfs.collect(),
        phases: profile.parts().into_iter().map(|part| Part::of(&profile.view(part))).collect(),
        focus: focus
            .map(|pattern| Focus { pattern, part: Part::of(&profile.view(Selection::Focus)) }),
        metrics: &profile.metrics,
        qemu: Usage::of(profile, run),
        warnings: profile.warnings(),
    })
}

#[derive(Serialize)]
struct Window<'a> {
    version: u32,
    start: Option<Edge<'a>>,
    stop: Option<Edge<'a>>,
    missing: Option<String>,
    marks: Vec<NamedMark<'a>>,
    end: &'a RunEnd,
}

#[derive(Serialize)]
struct Point {
    console_offset: u64,
    seconds: Option<f64>,
    cpu: Option<u32>,
    instructions: Option<u64>,
}

impl Point {
    fn of(mark: &Mark, profile: &Profile) -> Self {
        Self {
            console_offset: mark.moment.console,
            seconds: Some(seconds(mark.moment.micros)),
            cpu: mark.cpu,
            instructions: (profile.header.settings.event == Event::Instructions)
                .then_some(mark.instructions),
        }
    }
}

#[derive(Serialize)]
struct Edge<'a> {
    #[serde(flatten)]
    trigger: &'a Trigger,
    #[serde(flatten)]
    point: Point,
}

#[derive(Serialize)]
struct NamedMark<'a> {
    name: &'a str,
    phase: &'static str,
    #[serde(flatten)]
    point: Point,
}

fn seconds(micros: u64) -> f64 {
    micros as f64 / 1e6
}

pub fn window_json(profile: &Profile, run: &Run) -> String {
    let window = &profile.window;
    let point = |boundary: &Boundary, next: Phase| {
        let mark = profile.marks.iter().find(|mark| boundary.cut == Cut::Mark(mark.moment.marks));
        let seconds = profile.phases[next as usize].first_micros.map(seconds);
        mark.map_or(
            Point { console_offset: boundary.console, seconds, cpu: None, instructions: None },
            |mark| Point::of(mark, profile),
        )
    };
    let named = profile.marks.iter().filter(|mark| mark.kind == MarkKind::Named);
    json(&Window {
        version: 1,
        start: window
            .start
            .as_ref()
            .map(|start| Edge { trigger: &start.trigger, point: point(start, Phase::Workload) }),
        stop: window
            .stop
            .as_ref()
            .map(|stop| Edge { trigger: &stop.trigger, point: point(stop, Phase::Post) }),
        missing: window.outstanding(),
        marks: named
            .map(|mark| NamedMark {
                name: &mark.name,
                phase: window.phase_at(mark.moment).name(),
                point: Point::of(mark, profile),
            })
            .collect(),
        end: &run.end,
    })
}
