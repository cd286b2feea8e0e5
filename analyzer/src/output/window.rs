//! Writes `window.json`: where the workload started and stopped, and the guest's named marks.

use qperf_format::event::EventKind;
use qperf_format::recording::{Mark, SplitPoint};
use serde::Serialize;

use super::overview::seconds;
use super::run_profiles::RunProfiles;
use crate::query::Profile;
use crate::run::RunEnd;
use crate::support::json;
use crate::window::{Boundary, Phase, Trigger};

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

/// Describes a boundary. Console text has no time, so it gets that of the `next` phase's first sample.
fn boundary_entry<'a>(boundary: &'a Boundary, next: Phase, profile: &Profile) -> BoundaryEntry<'a> {
    let is_boundary = |mark: &&Mark| boundary.point == SplitPoint::Mark(mark.moment.marks);
    let seconds = profile.stats[next as usize].first_micros.map(seconds);
    let position = match profile.raw().contents.marks.iter().find(is_boundary) {
        Some(mark) => Position::of(mark, profile),
        None => {
            Position { console_offset: boundary.console, seconds, cpu: None, instructions: None }
        }
    };
    BoundaryEntry { trigger: &boundary.trigger, position }
}
