//! The probe. It cuts blocks into segments, gives each a tally, and writes the tallies out.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;

use qperf_format::address::Location;
use qperf_format::arch::{Mode, Rounds};
use qperf_format::event::EventId;
use qperf_format::plan::Plan;
use qperf_format::recording::{Counts, Cut, InstructionCount};

use super::ignored::IgnoredCalls;
use super::tally::{Counting, Runs, Tally};
use crate::guest::Machine;
use crate::lane::Lanes;
use crate::probes::probe::{Probe, Stretch, Translation};
use crate::sync::lock;

const COUNTS_PER_RECORD: usize = 100_000;

/// Instructions that always run together. Translating them again reuses their tally.
#[derive(PartialEq, Eq, Hash)]
struct Segment {
    start: Location,
    mode: Mode,
    sizes: Box<[u8]>,
    /// Whether its tally goes up by two for each run.
    is_doubled: bool,
}

#[derive(Default)]
struct Segments {
    /// Each segment's tally, and how much of its total is already written.
    tallies: HashMap<Segment, (Tally, Runs)>,
    unused: Vec<Tally>,
}

pub struct ExactCounts {
    lanes: &'static Lanes,
    event: EventId,
    counting: Counting,
    ignored: Option<IgnoredCalls>,
    segments: Mutex<Segments>,
}

impl Probe for ExactCounts {
    fn attach(&'static self, translation: &Translation) {
        let (&Translation { arch, block, .. }, guest) = (translation, self.lanes.guest);
        let block_start = block.instruction(0).address();
        let origin = translation.origin.start();
        let mode = match origin {
            Location::Known(_) => Mode::Unknown,
            // Only code that no module holds is named by its mode.
            Location::Unknown(_) => {
                guest.at_translation(block, |it| arch.mode(|name| it.register(name)))
            }
        };
        let attach = |range: Range<usize>, rounds: Option<Rounds>| {
            let first = block.instruction(range.start);
            let start = origin.plus(first.address().wrapping_sub(block_start));
            let sizes = range.map(|index| block.instruction(index).size() as u8).collect();
            let is_doubled = rounds.is_some_and(|it| it.is_doubled);
            let tally = self.tally(Segment { start, mode, sizes, is_doubled });
            self.counting.attach(tally, &first, rounds.map(|it| it.access));
        };
        if let Some(ignored) = &self.ignored {
            ignored.attach_to_start(block, origin);
        }
        for Stretch { plain, repeat } in translation.stretches() {
            // A fault or a device access leaves a block early, so a new segment starts after each.
            let mut start = plain.start;
            for index in plain.clone() {
                if index + 1 == plain.end
                    || block.instruction(index).with_bytes(|bytes| arch.may_fail(bytes))
                {
                    attach(start..index + 1, None);
                    start = index + 1;
                }
            }
            if repeat.is_some() {
                attach(start..start + 1, repeat);
            }
        }
        if let Some(ignored) = &self.ignored {
            ignored.attach_to_end(arch, block, origin);
        }
    }

    fn finish(&self) {
        self.cut(Cut::End);
    }
}

impl ExactCounts {
    pub fn new(lanes: &'static Lanes, event: EventId, plan: &'static Plan) -> Self {
        let ignored = IgnoredCalls::new(lanes, &plan.settings);
        let counting = Counting {
            may_be_inline: lanes.clock.countdowns.are_inline(),
            has_one_thread: lanes.capacity() == 1 || lanes.guest.vcpus.share_a_thread(),
            ignores: ignored.is_some(),
        };
        Self { lanes, event, counting, ignored, segments: Mutex::default() }
    }

    fn tally(&self, segment: Segment) -> Tally {
        let Segments { tallies, unused } = &mut *lock(&self.segments);
        if unused.is_empty() {
            *unused = self.counting.batch();
        }
        let make = || (unused.pop().expect("a batch has tallies"), Runs::default());
        tallies.entry(segment).or_insert_with(make).0
    }

    /// Writes how often each instruction ran since the last cut.
    pub fn cut(&self, until: Cut) {
        let mut segments = lock(&self.segments);
        let mut instructions = Vec::new();
        for (segment, (tally, written)) in &mut segments.tallies {
            let (Runs { all, beneath_ignored }, shift) =
                (tally.runs(), u8::from(segment.is_doubled));
            let now = Runs { all: all >> shift, beneath_ignored: beneath_ignored >> shift };
            let mode = segment.mode;
            let before = std::mem::replace(written, now);
            let (count, beneath_ignored) =
                (now.all - before.all, now.beneath_ignored - before.beneath_ignored);
            let mut location = segment.start;
            for &size in segment.sizes.iter().filter(|_| count > 0) {
                instructions.push(InstructionCount { location, mode, count, beneath_ignored });
                location = location.plus(size.into());
            }
        }
        instructions.sort_unstable_by_key(|instruction| instruction.location);
        let mut parts = instructions.chunks(COUNTS_PER_RECORD);
        let last = parts.next_back().unwrap_or_default();
        let write = |part: &[InstructionCount], until| {
            let counts = Counts { event: self.event, instructions: part.to_vec(), until };
            self.lanes.output.append(&counts.chunk())
        };
        // A list with a part missing must not be closed, or it would pass for a whole one.
        if parts.all(|part| write(part, None)) {
            write(last, Some(until));
        }
    }
}
