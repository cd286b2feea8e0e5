//! `profile.perfetto-trace`: a timeline of phases, console lines, vCPUs, traps, tasks and calls.

mod builder;
mod messages;

use std::collections::{BTreeMap, BTreeSet};

use qperf_format::arch::Cause;
use qperf_format::recording::MarkKind;

use super::viewers::lane_name;
use crate::query::{Profile, Selection, call_label};
use crate::raw::{MAX_SLICES, Slice, Spans};
use crate::support::{grouped, number_or_address, printable};
use crate::window::Phase;
use builder::{Builder, TrackId};

pub fn trace(profile: &Profile) -> Option<Vec<u8>> {
    let spans = profile.raw().spans.as_ref()?;
    let mut builder = Builder::default();
    let title = format!("{}, in {} time", profile.title(), profile.clock_name()?);
    let root = builder.track(&title, None);
    let mut timeline = Timeline { profile, spans, builder, root };
    timeline.add_phases();
    timeline.add_console();
    let (turns, calls) = (spans.turns.in_order(), spans.calls.in_order());
    let names = task_names(profile, turns.iter().chain(&calls));
    timeline.add_vcpus(&turns, &names);
    timeline.add_tasks(&turns, &calls, &names);
    Some(timeline.builder.finish())
}

/// By context. A task is shown by its last name, as a program is forked under its parent's.
fn task_names<'a>(
    profile: &Profile,
    slices: impl Iterator<Item = &'a Slice>,
) -> BTreeMap<u64, String> {
    let mut latest = BTreeMap::new();
    for slice in slices {
        let known = latest.entry(slice.context).or_insert(None);
        *known = slice.task.map(|task| (slice.end_nanos(), task)).max(*known);
    }
    let name = |task: Option<(u64, u32)>| {
        task.map_or("[unknown task]".into(), |it| profile.task_label(it.1))
    };
    latest.into_iter().map(|(context, task)| (context, name(task))).collect()
}

struct Timeline<'a> {
    profile: &'a Profile,
    spans: &'a Spans,
    builder: Builder,
    root: TrackId,
}

impl Timeline<'_> {
    fn add_phases(&mut self) {
        let (clock, track) = (&self.spans.clock, self.builder.track("phases", Some(self.root)));
        for selection in self.profile.phases() {
            let time = match selection {
                Selection::Phase(phase) => clock.phase(phase),
                _ => clock.phase(Phase::Boot).start..clock.end,
            };
            if !time.is_empty() {
                self.builder.slice(track, time, selection.name().into(), &[]);
            }
        }
        let Spans { calls, turns, traps, .. } = self.spans;
        for (slices, kind) in [(calls, "calls"), (turns, "turns of tasks"), (traps, "traps")] {
            if slices.left_out > 0 {
                let (kept, more) = (grouped(MAX_SLICES as u64), grouped(slices.left_out));
                let track = self
                    .builder
                    .track(&format!("{more} more {kind} are not shown"), Some(self.root));
                self.builder.instant(
                    track,
                    clock.end,
                    format!("a timeline has at most {kept} {kind}"),
                );
            }
        }
    }

    fn add_console(&mut self) {
        let (raw, clock) = (self.profile.raw(), &self.spans.clock);
        let track = self.builder.track("console", Some(self.root));
        for (line, nanos) in raw.console.0.iter().zip(clock.line_times()).skip(1) {
            self.builder.instant(track, nanos, line.text.clone());
        }
        let (times, mut track) = (clock.mark_times(), None);
        for mark in raw.marks.iter().filter(|mark| mark.kind == MarkKind::Named) {
            let track = *track.get_or_insert_with(|| self.builder.track("marks", Some(self.root)));
            let nanos = times.get(mark.moment.marks as usize).copied().unwrap_or(clock.end);
            self.builder.instant(track, nanos, printable(&mark.name).into());
        }
    }

    fn add_vcpus(&mut self, turns: &[Slice], names: &BTreeMap<u64, String>) {
        let traps = self.spans.traps.in_order();
        for cpu in BTreeSet::from_iter(turns.iter().chain(&traps).map(|slice| slice.cpu)) {
            let track = self.builder.track(&lane_name(cpu), Some(self.root));
            for turn in turns.iter().filter(|turn| turn.cpu == cpu) {
                self.builder.slice(
                    track,
                    turn.start_nanos()..turn.end_nanos(),
                    names[&turn.context].clone(),
                    &[],
                );
            }
            let mut track = None;
            for trap in traps.iter().filter(|trap| trap.cpu == cpu) {
                let new =
                    || self.builder.track(&format!("{} traps", lane_name(cpu)), Some(self.root));
                let track = *track.get_or_insert_with(new);
                self.builder.instant(
                    track,
                    trap.start_nanos(),
                    Cause::of_code(trap.key).to_string(),
                );
            }
        }
    }

    fn add_tasks(&mut self, turns: &[Slice], calls: &[Slice], names: &BTreeMap<u64, String>) {
        let (builder, root) = (&mut self.builder, self.root);
        let groups =
            names.iter().map(|(&context, name)| (context, builder.track(name, Some(root))));
        let (groups, mut tracks) = (BTreeMap::from_iter(groups), BTreeMap::new());
        let mut track_of = |builder: &mut Builder, slice: &Slice, name| {
            let new = || builder.track(name, Some(groups[&slice.context]));
            *tracks.entry((slice.context, name)).or_insert_with(new)
        };
        for turn in turns {
            let track = track_of(builder, turn, "running");
            builder.slice(track, turn.start_nanos()..turn.end_nanos(), lane_name(turn.cpu), &[]);
        }
        for call in calls {
            let (track, traced) = (
                track_of(builder, call, "calls"),
                &self.spans.timing.traced[usize::from(call.subject)],
            );
            let key = traced.argument.map(|_| number_or_address(call.key)).unwrap_or_default();
            let (name, time) =
                (call_label(&printable(&traced.name), &key), call.start_nanos()..call.end_nanos());
            match call.is_unfinished {
                true => builder.instant(track, time.start, format!("{name}, unfinished")),
                false => builder.slice(track, time, name, &[("instructions", call.instructions)]),
            }
        }
    }
}
