//! Writes the counts of `--exact` to the recording at every split point, which is a place that the
//! analyzer may later choose as the boundary of a phase or a benchmark.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use qperf_format::event::{Event, EventId, EventKind};
use qperf_format::recording::{Chunk, Counts, SplitPoint};
use qperf_format::settings::Settings;

use super::count_records::CountRecords;
use crate::probes::{ExactCounts, Source};
use crate::sampling::Output;
use crate::sync::{forever, lock};

pub struct CountsWriter {
    settings: &'static Settings,
    /// The output is locked throughout a write, so that the records of two split points cannot mix.
    output: Mutex<&'static Output>,
    exact: &'static ExactCounts,
    /// Whether some counts could not be written, as on a full disk.
    has_gap: AtomicBool,
}

impl CountsWriter {
    pub fn new(
        settings: &'static Settings,
        output: &'static Output,
        exact: &'static ExactCounts,
    ) -> &'static Self {
        let writer =
            forever(Self { settings, output: output.into(), exact, has_gap: false.into() });
        writer.exact.when_full(|| writer.write(None, false));
        writer
    }

    /// Writes what was counted since this was last called.
    pub fn write(&self, until: Option<SplitPoint>, is_at_sender: bool) {
        let output = lock(&self.output);
        let append = |chunk: Chunk| _ = self.has_gap.fetch_or(!output.append(&chunk), Relaxed);
        let records = |(event, id)| (event, CountRecords::new(id, self.exact, &append));
        let mut events = Vec::from_iter(self.events().map(records));
        let agreement = self.exact.take(until.is_none(), |tally| {
            for (event, records) in &mut events {
                records.add(&tally, self.weight(event, tally.source));
            }
        });
        for (event, records) in events {
            let is_checked = event.kind == EventKind::Instructions;
            let agreement = if is_checked { agreement.clone() } else { Default::default() };
            records.finish(agreement, until, is_at_sender);
        }
        self.exact.heap_changes(until).iter().for_each(|changes| append(changes.chunk()));
        self.exact.new_paths().iter().for_each(|paths| append(paths.chunk()));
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

    /// How much one count from this source adds to the event.
    fn weight(&self, event: &Event, source: Source) -> u64 {
        match (event.kind, source, &self.settings.cache) {
            (EventKind::Instructions, Source::Runs | Source::Calls, _) => 1,
            (EventKind::Miss(wanted), Source::Misses(level), _) => (wanted == level).into(),
            (EventKind::Cycles, Source::Runs, Some(model)) => model.instruction_weight,
            (EventKind::Cycles, Source::Misses(level), Some(model)) => {
                model.miss_weights[level as usize]
            }
            _ => 0,
        }
    }
}
