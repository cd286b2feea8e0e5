//! Tells when each phase, console line and mark (a hook's record) began, on the clock that times spans.
//! That is the guest's clock in a deterministic run, and otherwise the host's. The plugin records
//! *readings* of that clock, each with a [`Moment`].

use std::ops::Range;

use qperf_format::recording::Moment;

use crate::raw::console::Console;
use crate::suite::Suite;
use crate::window::{Phase, Window};

pub struct Clock {
    is_host_time: bool,
    /// The first reading in each phase.
    phases: [Option<(u64, Moment)>; 3],
    /// The first reading after each console line, or `None` if the next line came before any reading.
    lines: Vec<Option<u64>>,
    /// The first reading after each mark.
    marks: Vec<Option<u64>>,
    /// The first reading after each start and each stop of the suite's runs.
    edges: Vec<Option<(u64, Moment)>>,
    /// `--start-sec` and `--stop-sec` in host seconds, each with its time on this clock.
    wanted: [(f64, Option<u64>); 2],
    pub end: u64,
}

impl Clock {
    pub fn new(
        is_host_time: bool,
        console: &Console,
        marks: usize,
        suite: &Suite,
        seconds: &Range<f64>,
    ) -> Self {
        let (lines, marks) = (vec![None; console.0.len()], vec![None; marks + 1]);
        let wanted = [(seconds.start, (seconds.start == 0.0).then_some(0)), (seconds.end, None)];
        Self {
            is_host_time,
            phases: [None; 3],
            lines,
            marks,
            edges: vec![None; 2 * suite.runs.len()],
            wanted,
            end: 0,
        }
    }

    pub fn add(
        &mut self,
        (nanos, moment): (u64, Moment),
        window: &Window,
        console: &Console,
        suite: &Suite,
    ) {
        let keep_earliest = |slot: &mut Option<u64>, nanos: u64| {
            *slot = Some(slot.map_or(nanos, |it| it.min(nanos)))
        };
        self.end = self.end.max(nanos);
        let phase = &mut self.phases[window.phase_at(moment) as usize];
        *phase = Some(phase.filter(|it| it.0 <= nanos).unwrap_or((nanos, moment)));
        let started = suite.runs.partition_point(|run| run.start.0.precedes(moment));
        let passed = 2 * started - usize::from(suite.run_at(moment).is_some());
        let later =
            self.edges[..passed].iter_mut().rev().take_while(|it| it.is_none_or(|it| it.0 > nanos));
        later.for_each(|edge| *edge = Some((nanos, moment)));
        keep_earliest(&mut self.lines[console.line_at(moment.console) as usize], nanos);
        if let Some(mark) = self.marks.get_mut(moment.marks as usize) {
            keep_earliest(mark, nanos);
        }
        for (seconds, found) in &mut self.wanted {
            if let Some(late) = moment.micros.checked_sub((*seconds * 1e6) as u64) {
                let late_nanos = if self.is_host_time { late.saturating_mul(1000) } else { 0 };
                keep_earliest(found, nanos.saturating_sub(late_nanos));
            }
        }
    }

    /// The time that a phase took. The range is empty for a phase that did not happen.
    pub fn phase(&self, phase: Phase) -> Range<u64> {
        let start_of =
            |index: usize| self.phases[index..].iter().flatten().next().map_or(self.end, |it| it.0);
        start_of(phase as usize)..start_of(phase as usize + 1)
    }

    /// Divides `time`, which starts at `first`, among the phases. Returns each phase with its first
    /// moment and its nanoseconds, without those outside `--start-sec` and `--stop-sec`.
    pub fn divide(&self, time: Range<u64>, first: (Phase, Moment)) -> Vec<(Phase, Moment, u64)> {
        let [from, until] = self.wanted.map(|(_, nanos)| nanos.unwrap_or(u64::MAX));
        let mut starts = vec![(first.0, first.1, 0)];
        for phase in Phase::ALL.into_iter().filter(|&phase| phase > first.0) {
            starts.extend(self.phases[phase as usize].map(|(nanos, at)| (phase, at, nanos)));
        }
        let ends = starts.iter().skip(1).map(|next| next.2).chain([u64::MAX]);
        let parts = starts.iter().zip(ends).map(|(&(phase, moment, start), end)| {
            let end = end.min(time.end).min(until);
            (phase, moment, end.saturating_sub(start.max(time.start).max(from)))
        });
        parts.filter(|&(.., nanos)| nanos > 0).collect()
    }

    /// The same for the runs of benchmarks, each of which is given by its index.
    pub fn in_runs(&self, time: Range<u64>) -> Vec<(usize, Moment, u64)> {
        let [from, until] = self.wanted.map(|(_, nanos)| nanos.unwrap_or(u64::MAX));
        let time = time.start.max(from)..time.end.min(until);
        let first = self.edges.partition_point(|it| it.is_some_and(|it| it.0 <= time.start)) / 2;
        let parts = self.edges.chunks(2).enumerate().skip(first).map_while(|(run, edges)| {
            let (start, moment) = edges[0].filter(|it| it.0 < time.end)?;
            let end = edges[1].map_or(self.end, |it| it.0).min(time.end);
            Some((run, moment, end.saturating_sub(start.max(time.start))))
        });
        parts.filter(|&(.., nanos)| nanos > 0).collect()
    }

    /// When each console line was complete.
    pub fn line_times(&self) -> Vec<u64> {
        self.filled(&self.lines)
    }

    /// When each mark came, by its index.
    pub fn mark_times(&self) -> Vec<u64> {
        self.filled(&self.marks[1..])
    }

    /// Replaces each missing reading by the next reading that exists.
    fn filled(&self, readings: &[Option<u64>]) -> Vec<u64> {
        let (mut times, mut next) = (vec![0; readings.len()], self.end);
        for (time, reading) in times.iter_mut().zip(readings).rev() {
            next = reading.map_or(next, |nanos| nanos.min(next));
            *time = next;
        }
        times
    }
}
