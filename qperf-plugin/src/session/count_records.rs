//! Collects one event's counts into records of a bounded size: by call path, or by instruction alone
//! where calls are not followed.

use std::collections::BTreeMap;
use std::mem;

use qperf_format::address::Location;
use qperf_format::arch::Mode;
use qperf_format::event::EventId;
use qperf_format::recording::{
    Agreement, Chunk, Counts, InstructionCount, Instructions, PathCount, PathCounts, SplitPoint,
};

use crate::hash::QuickMap;
use crate::probes::{ExactCounts, Source, Tally};

const COUNTS_PER_RECORD: usize = 100_000;

pub struct CountRecords<'a> {
    exact: &'a ExactCounts,
    append: &'a dyn Fn(Chunk),
    record: PathCounts,
    /// The index in `record` of each context, and of each run of instructions.
    contexts: QuickMap<u32, u32>,
    code: QuickMap<(Location, Mode, &'static [u8]), u32>,
    by_instruction: BTreeMap<(Location, Mode), u64>,
}

impl<'a> CountRecords<'a> {
    pub fn new(event: EventId, exact: &'a ExactCounts, append: &'a dyn Fn(Chunk)) -> Self {
        let record = PathCounts { event, ..PathCounts::default() };
        let (contexts, code, by_instruction) = Default::default();
        Self { exact, append, record, contexts, code, by_instruction }
    }

    pub fn add(&mut self, tally: &Tally, weight: u64) {
        let &Tally { source, context, path, start, mode, sizes, count } = tally;
        let count = count.saturating_mul(weight);
        if count == 0 {
            return;
        } else if !self.exact.follows_calls() {
            let mut location = start;
            for &size in sizes {
                *self.by_instruction.entry((location, mode)).or_default() += count;
                location = location.plus(size.into());
            }
            return;
        }
        let record = &mut self.record;
        let context = *self.contexts.entry(context).or_insert_with(|| {
            record.contexts.push(self.exact.context(context));
            record.contexts.len() as u32 - 1
        });
        let code = *self.code.entry((start, mode, sizes)).or_insert_with(|| {
            record.code.push(Instructions { start, mode, sizes: sizes.into() });
            record.code.len() as u32 - 1
        });
        let list = if source == Source::Calls { &mut record.calls } else { &mut record.costs };
        list.push(PathCount { context, path, code, count });
        if list.len() >= COUNTS_PER_RECORD {
            let next = Self::new(record.event, self.exact, self.append);
            (self.append)(mem::replace(self, next).record.chunk());
        }
    }

    /// Writes the last records. Only the very last of them has `until`.
    pub fn finish(self, agreement: Agreement, until: Option<SplitPoint>, is_at_sender: bool) {
        let event = self.record.event;
        if self.exact.follows_calls() {
            let task_detail = self.exact.task_detail();
            (self.append)(PathCounts { agreement, task_detail, ..self.record }.chunk());
        }
        let count = |((location, mode), count)| InstructionCount {
            location,
            mode,
            count,
            beneath_ignored: 0,
        };
        let counts = Vec::from_iter(self.by_instruction.into_iter().map(count));
        let write = |part: &[InstructionCount], until| {
            (self.append)(Counts { event, instructions: part.into(), until, is_at_sender }.chunk());
        };
        counts.chunks(COUNTS_PER_RECORD).for_each(|part| write(part, None));
        write(&[], until);
    }
}
