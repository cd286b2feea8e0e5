//! Writes each event's exact counts (`--exact`, one for each instruction) to the recording at every
//! split point, which is a place that the analyzer may later choose as a phase boundary.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use qperf_format::event::{Event, EventId, EventKind};
use qperf_format::recording::{Chunk, Counts, InstructionCount, SplitPoint};
use qperf_format::settings::Settings;

use crate::probes::{Caches, ExactCounts};
use crate::sampling::Output;
use crate::sync::lock;

const COUNTS_PER_RECORD: usize = 100_000;

pub struct CountsWriter {
    pub settings: &'static Settings,
    /// The output is locked throughout a write, so that the records of two split points cannot mix.
    pub output: Mutex<&'static Output>,
    pub instructions: Option<&'static ExactCounts>,
    pub caches: Option<&'static Caches>,
    /// Whether some counts could not be written, as on a full disk.
    pub has_gap: AtomicBool,
}

impl CountsWriter {
    /// Writes what was counted since this was last called.
    pub fn write(&self, until: Option<SplitPoint>, is_at_sender: bool) {
        let output = lock(&self.output);
        let runs = self.instructions.map(ExactCounts::take).unwrap_or_default();
        let misses = self.caches.map(Caches::take).unwrap_or_default();
        for (event, id) in self.events() {
            let mut counts = match (event.kind, &self.settings.cache) {
                (EventKind::Miss(level), _) => misses[level as usize].clone(),
                (EventKind::Cycles, Some(model)) => {
                    let terms = misses.iter().zip(model.miss_weights);
                    terms.chain([(&runs, model.instruction_weight)]).flat_map(weighed).collect()
                }
                _ => runs.clone(),
            };
            counts.sort_unstable_by_key(|instruction| instruction.location);
            let append = |part: &[InstructionCount], until| {
                let instructions = part.to_vec();
                output.append(&Counts { event: id, instructions, until, is_at_sender }.chunk())
            };
            // Only the last record of a long list has `until`.
            let mut parts = counts.chunks(COUNTS_PER_RECORD);
            let last = parts.next_back().unwrap_or_default();
            let is_stored = parts.all(|part| append(part, None)) && append(last, until);
            if !is_stored {
                self.has_gap.store(true, Relaxed);
            }
        }
    }

    /// The chunks which say that each event's counts are complete.
    pub fn closing(&self) -> impl Iterator<Item = Chunk> {
        // After a gap there are none, or the analyzer would mistake the counts for complete ones.
        self.events().filter(|_| !self.has_gap.load(Relaxed)).map(|(_, event)| {
            let until = Some(SplitPoint::End);
            Counts { event, instructions: Vec::new(), until, is_at_sender: false }.chunk()
        })
    }

    fn events(&self) -> impl Iterator<Item = (&Event, EventId)> {
        self.settings.events.iter().zip(0..).filter(|(event, _)| event.has_counts)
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
