//! Adds up a recording's spans. A *span* is something that the plugin timed: a traced call, a wait for a
//! lock, a lock's hold, a task's time slice or a trap. Memory stays bounded however many there are.

mod clock;
mod distribution;
mod rows;
mod slices;

use std::collections::BTreeMap;

use qperf_format::recording::{Span, SpanKind};
pub use qperf_format::timing::MAX_KEYS;
use qperf_format::timing::Timing;

use super::places::Places;
use crate::window::Phase;
pub use clock::Clock;
pub use distribution::Distribution;
use rows::Rows;
pub use rows::{MAX_LOCKS, Row, RowKey, SlowSpan};
use slices::Slices;
pub use slices::{MAX_SLICES, Slice};

pub struct Spans {
    pub timing: Timing,
    pub clock: Clock,
    pub rows: Rows,
    pub calls: Slices,
    /// The time slices of tasks.
    pub tasks: Slices,
    pub traps: Slices,
    /// By traced function and key, the stacks of the first call's callees, in order.
    pub callees: BTreeMap<(u8, u64), Vec<u32>>,
    /// The number of task switches in each phase.
    pub switches: [u64; 3],
    /// Whether tasks have switched in a way that the plugin did not see.
    pub has_unseen_switches: bool,
    /// The vCPUs could not be told apart, so nothing was timed.
    pub lacks_vcpus: bool,
}

impl Spans {
    pub fn new(timing: Timing, clock: Clock) -> Self {
        let (rows, calls, tasks, traps, callees, switches, has_unseen_switches, lacks_vcpus) =
            Default::default();
        Self {
            timing,
            clock,
            rows,
            calls,
            tasks,
            traps,
            callees,
            switches,
            has_unseen_switches,
            lacks_vcpus,
        }
    }

    /// Adds a span that says something of the whole run, whatever is selected. Says whether it was one.
    pub fn add_to_run(&mut self, span: &Span, places: &mut Places) -> bool {
        match span.kind {
            SpanKind::UnseenSwitch if span.sample.cpu.is_none() => self.lacks_vcpus = true,
            SpanKind::UnseenSwitch => self.has_unseen_switches = true,
            SpanKind::Callee => self
                .callees
                .entry((span.subject, span.key))
                .or_default()
                .push(places.stack(&span.sample)),
            _ => return false,
        }
        true
    }

    /// Adds any span but a sleep, which becomes a sample of the event `off-cpu` instead.
    pub fn add(&mut self, span: &Span, phase: Phase, places: &mut Places) {
        let (is_in_workload, subject) = (phase == Phase::Workload, usize::from(span.subject));
        let has_all_stacks = self.timing.has_all_stacks;
        match span.kind {
            SpanKind::Call if subject < self.timing.traced.len() => {
                self.rows.add(span, phase, has_all_stacks, places);
                self.calls.add(span, is_in_workload, places);
            }
            SpanKind::Wait | SpanKind::Hold | SpanKind::StrayRelease
                if subject < self.timing.locks.len() =>
            {
                self.rows.add(span, phase, has_all_stacks, places);
            }
            SpanKind::Turn => {
                // The key of a time slice is 1 if a task switch began the slice.
                self.switches[phase as usize] += span.key.min(1);
                self.tasks.add(span, is_in_workload, places);
            }
            SpanKind::Trap => self.traps.add(span, is_in_workload, places),
            _ => {}
        }
    }
}
