//! Writes each event's exact counts out, wherever the run may later be cut.

use std::sync::Mutex;

use qperf_format::event::{EventId, EventKind};
use qperf_format::recording::{Counts, Cut, InstructionCount};
use qperf_format::settings::Settings;

use crate::lane::Output;
use crate::probes::{Caches, ExactCounts};
use crate::sync::lock;

const COUNTS_PER_RECORD: usize = 100_000;

pub struct CountsWriter {
    pub settings: &'static Settings,
    /// It is locked throughout a cut, so that the records of two cannot mix.
    pub output: Mutex<&'static Output>,
    pub instructions: Option<&'static ExactCounts>,
    pub caches: Option<&'static Caches>,
}

impl CountsWriter {
    /// Writes what was counted since the last cut.
    pub fn cut(&self, until: Cut, is_at_sender: bool) {
        let output = lock(&self.output);
        let runs = self.instructions.map(ExactCounts::take).unwrap_or_default();
        let misses = self.caches.map(Caches::take).unwrap_or_default();
        for (event, id) in self.settings.events.iter().zip(0..).filter(|(it, _)| it.has_counts) {
            let counts = match (event.kind, &self.settings.cache) {
                (EventKind::Miss(level), _) => misses[level as usize].clone(),
                (EventKind::Cycles, Some(model)) => {
                    let terms = misses.iter().zip(model.miss_weights);
                    terms.chain([(&runs, model.instruction_weight)]).flat_map(weighed).collect()
                }
                _ => runs.clone(),
            };
            write(&output, id, counts, until, is_at_sender);
        }
    }
}

fn weighed(
    (counts, weight): (&Vec<InstructionCount>, u64),
) -> impl Iterator<Item = InstructionCount> {
    counts.iter().filter(move |_| weight > 0).map(move |it| InstructionCount {
        count: it.count.saturating_mul(weight),
        beneath_ignored: it.beneath_ignored.saturating_mul(weight),
        ..*it
    })
}

fn write(
    output: &Output,
    event: EventId,
    mut counts: Vec<InstructionCount>,
    until: Cut,
    is_at_sender: bool,
) {
    counts.sort_unstable_by_key(|instruction| instruction.location);
    let mut parts = counts.chunks(COUNTS_PER_RECORD);
    let last = parts.next_back().unwrap_or_default();
    let write = |part: &[InstructionCount], until| {
        output.append(&Counts { event, instructions: part.to_vec(), until, is_at_sender }.chunk())
    };
    // A list with a part missing must not be closed, or it would pass for a whole one.
    if parts.all(|part| write(part, None)) {
        write(last, Some(until));
    }
}
