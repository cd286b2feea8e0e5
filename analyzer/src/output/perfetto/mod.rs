//! Writes `profile.perfetto-trace`: a timeline of phases, console lines, vCPUs, traps, tasks and calls.

mod builder;
mod messages;

use std::collections::{BTreeMap, BTreeSet};

use qperf_format::arch::Cause;

use super::viewers::cpu_name;
use crate::query::{Profile, Selection, call_label};
use crate::raw::{MAX_SLICES, Slice, Spans};
use crate::support::{grouped, number_or_address, printable};
use crate::window::Phase;
use builder::{Builder, TrackId};

pub fn trace(profile: &Profile) -> Option<Vec<u8>> {
    let spans = profile.spans()?;
    let mut builder = Builder::default();
    let title = format!("{}, in {} time", profile.title(), profile.clock_name()?);
    let root = builder.track(&title, None);
    let mut timeline = Timeline { profile, spans, builder, root };
    timeline.add_phases();
    timeline.add_console();
    // A task's time slices are the times in which it was running.
    let (running, calls) = (spans.tasks.in_order(), spans.calls.in_order());
    let names = task_names(profile, &running, &calls);
    timeline.add_vcpus(&running, &names);
    timeline.add_tasks(&running, &calls, &names);
    Some(timeline.builder.finish())
}

/// Each task's latest name, by [`Slice::context`]. A forked task's first name is its parent's.
fn task_names(profile: &Profile, running: &[Slice], calls: &[Slice]) -> BTreeMap<u64, String> {
    let mut latest = BTreeMap::new();
    for slice in running.iter().chain(calls) {
        let known = latest.entry(slice.context).or_insert(None);
        *known = slice.task.map(|task| (slice.nanos().end, task)).max(*known);
    }
    let name = |task: Option<(u64, u32)>| profile.raw().places.task_label(task.map(|it| it.1));
    latest.into_iter().map(|(context, task)| (context, name(task))).collect()
}

struct Timeline<'a> {
    profile: &'a Profile,
    spans: &'a Spans,
    builder: Builder,
    root: TrackId,
}

impl Timeline<'_> {
    fn track(&mut self, name: &str) -> TrackId {
        self.builder.track(name, Some(self.root))
    }

    fn add_phases(&mut self) {
        let (clock, track) = (&self.spans.clock, self.track("phases"));
        for selection in self.profile.phases() {
            let time = match selection {
                Selection::Phase(phase) => clock.phase(phase),
                _ => clock.phase(Phase::Boot).start..clock.end,
            };
            if !time.is_empty() {
                self.builder.slice(track, time, selection.name().into(), None);
            }
        }
        let Spans { calls, tasks, traps, .. } = self.spans;
        for (slices, kind) in [(calls, "calls"), (tasks, "turns of tasks"), (traps, "traps")] {
            if slices.left_out > 0 {
                let (kept, more) = (grouped(MAX_SLICES as u64), grouped(slices.left_out));
                let track = self.track(&format!("{more} more {kind} are not shown"));
                let message = format!("a timeline has at most {kept} {kind}");
                self.builder.instant(track, clock.end, message);
            }
        }
    }

    fn add_console(&mut self) {
        let (raw, clock) = (self.profile.raw(), &self.spans.clock);
        let track = self.track("console");
        for (line, nanos) in raw.console.0.iter().zip(clock.line_times()).skip(1) {
            self.builder.instant(track, nanos, line.text.clone());
        }
        let (times, mut track) = (clock.mark_times(), None);
        for mark in raw.named_marks() {
            let track = *track.get_or_insert_with(|| self.track("marks"));
            let nanos = times.get(mark.moment.marks as usize).copied().unwrap_or(clock.end);
            self.builder.instant(track, nanos, printable(&mark.name).into());
        }
    }

    fn add_vcpus(&mut self, running: &[Slice], names: &BTreeMap<u64, String>) {
        let traps = self.spans.traps.in_order();
        for cpu in BTreeSet::from_iter(running.iter().chain(&traps).map(|slice| slice.cpu)) {
            let track = self.track(&cpu_name(cpu));
            for slice in running.iter().filter(|slice| slice.cpu == cpu) {
                self.builder.slice(track, slice.nanos(), names[&slice.context].clone(), None);
            }
            let (name, mut track) = (format!("{} traps", cpu_name(cpu)), None);
            for trap in traps.iter().filter(|trap| trap.cpu == cpu) {
                let track = *track.get_or_insert_with(|| self.track(&name));
                let cause = Cause::of_code(trap.key).to_string();
                self.builder.instant(track, trap.nanos().start, cause);
            }
        }
    }

    fn add_tasks(&mut self, running: &[Slice], calls: &[Slice], names: &BTreeMap<u64, String>) {
        let (builder, root) = (&mut self.builder, self.root);
        let groups =
            names.iter().map(|(&context, name)| (context, builder.track(name, Some(root))));
        let (groups, mut tracks) = (BTreeMap::from_iter(groups), BTreeMap::new());
        let mut track_of = |builder: &mut Builder, slice: &Slice, name| {
            let new = || builder.track(name, Some(groups[&slice.context]));
            *tracks.entry((slice.context, name)).or_insert_with(new)
        };
        for slice in running {
            let track = track_of(builder, slice, "running");
            builder.slice(track, slice.nanos(), cpu_name(slice.cpu), None);
        }
        for call in calls {
            let track = track_of(builder, call, "calls");
            let traced = &self.spans.timing.traced[usize::from(call.subject)];
            let key = traced.argument.map(|_| number_or_address(call.key)).unwrap_or_default();
            let name = call_label(&printable(&traced.name), &key);
            match call.is_unfinished {
                true => builder.instant(track, call.nanos().start, format!("{name}, unfinished")),
                false => {
                    let instructions =
                        (!self.spans.has_unseen_switches).then_some(call.instructions);
                    builder.slice(track, call.nanos(), name, instructions);
                }
            }
        }
    }
}
