//! When each phase and each console line began, on the clock that spans go by.

use std::ops::Range;

use qperf_format::recording::Moment;

use crate::raw::console::Console;
use crate::window::{Phase, Window};

pub struct Clock {
    is_host_time: bool,
    /// The first reading in each phase.
    phases: [Option<(u64, Moment)>; 3],
    /// The first reading after each console line, unless another line was complete by then.
    lines: Vec<Option<u64>>,
    /// The first reading after each mark.
    marks: Vec<Option<u64>>,
    /// The two ends of the host time that is asked for, each with its time on this clock.
    wanted: [(f64, Option<u64>); 2],
    pub end: u64,
}

impl Clock {
    pub fn new(is_host_time: bool, console: &Console, marks: usize, seconds: &Range<f64>) -> Self {
        let (lines, marks) = (vec![None; console.0.len()], vec![None; marks + 1]);
        let wanted = [(seconds.start, (seconds.start == 0.0).then_some(0)), (seconds.end, None)];
        Self { is_host_time, phases: [None; 3], lines, marks, wanted, end: 0 }
    }

    pub fn add(&mut self, (nanos, moment): (u64, Moment), window: &Window, console: &Console) {
        let keep_earliest = |slot: &mut Option<u64>, nanos: u64| {
            *slot = Some(slot.map_or(nanos, |it| it.min(nanos)))
        };
        self.end = self.end.max(nanos);
        let phase = &mut self.phases[window.phase_at(moment) as usize];
        *phase = Some(phase.filter(|it| it.0 <= nanos).unwrap_or((nanos, moment)));
        keep_earliest(&mut self.lines[console.line_at(moment.console) as usize], nanos);
        self.marks
            .get_mut(moment.marks as usize)
            .into_iter()
            .for_each(|it| keep_earliest(it, nanos));
        for (seconds, found) in &mut self.wanted {
            if let Some(late) = moment.micros.checked_sub((*seconds * 1e6) as u64) {
                keep_earliest(
                    found,
                    nanos.saturating_sub(late.saturating_mul(1000) * u64::from(self.is_host_time)),
                );
            }
        }
    }

    /// It is empty for a phase that did not happen.
    pub fn phase(&self, phase: Phase) -> Range<u64> {
        let start_of =
            |index: usize| self.phases[index..].iter().flatten().next().map_or(self.end, |it| it.0);
        start_of(phase as usize)..start_of(phase as usize + 1)
    }

    /// The parts of a stretch of time that are asked for, each with its phase and its first moment.
    pub fn divide(
        &self,
        time: Range<u64>,
        first: (Phase, Moment),
    ) -> impl Iterator<Item = (Phase, Moment, u64)> {
        let [from, until] = self.wanted.map(|(_, nanos)| nanos.unwrap_or(u64::MAX));
        let later = Phase::ALL.into_iter().filter(move |&phase| phase > first.0);
        let later = later.filter_map(|phase| {
            self.phases[phase as usize].map(|(nanos, moment)| (phase, moment, nanos))
        });
        let mut starts = [(first.0, first.1, 0)].into_iter().chain(later).peekable();
        let parts = std::iter::from_fn(move || {
            let (phase, moment, start) = starts.next()?;
            let end = starts.peek().map_or(u64::MAX, |next| next.2).min(time.end).min(until);
            Some((phase, moment, end.saturating_sub(start.max(time.start).max(from))))
        });
        parts.filter(|&(.., nanos)| nanos > 0)
    }

    /// When each console line was complete.
    pub fn line_times(&self) -> Vec<u64> {
        self.filled(&self.lines)
    }

    /// When each mark came, by its index.
    pub fn mark_times(&self) -> Vec<u64> {
        self.filled(&self.marks[1..])
    }

    fn filled(&self, readings: &[Option<u64>]) -> Vec<u64> {
        let mut next = self.end;
        let times = readings.iter().rev().map(|reading| {
            next = reading.map_or(next, |nanos| nanos.min(next));
            next
        });
        let mut times = Vec::from_iter(times);
        times.reverse();
        times
    }
}
