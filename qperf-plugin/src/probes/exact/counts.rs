//! The probe. It cuts blocks into segments, and gives each a tally.

use std::ops::Range;
use std::sync::Mutex;

use qperf_format::address::Location;
use qperf_format::arch::{Mode, Rounds};
use qperf_format::plan::Plan;
use qperf_format::recording::InstructionCount;

use super::ignored::IgnoredCalls;
use super::tally::{Counting, Runs, Tally};
use crate::hash::QuickMap;
use crate::probes::probe::{Probe, Stretch, Translation};
use crate::sampling::Samplers;
use crate::sync::lock;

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
    tallies: QuickMap<Segment, (Tally, Runs)>,
    unused: Vec<Tally>,
}

pub struct ExactCounts {
    counting: Counting,
    ignored: Option<IgnoredCalls>,
    segments: Mutex<Segments>,
}

impl Probe for ExactCounts {
    fn attach(&'static self, translation: &Translation) {
        let &Translation { arch, block, .. } = translation;
        let block_start = block.instruction(0).address();
        let origin = translation.origin.start();
        let mode = translation.origin.naming_mode();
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

    fn on_enabled(&self) {
        self.ignored.iter().for_each(IgnoredCalls::suspect_calls);
    }
}

impl ExactCounts {
    pub fn new(samplers: &'static Samplers, plan: &'static Plan) -> Self {
        let ignored = IgnoredCalls::new(samplers, &plan.settings);
        let counting = Counting {
            may_be_inline: samplers.clock.countdowns.are_inline(),
            has_one_thread: samplers.capacity() == 1 || samplers.guest.vcpus.share_a_thread(),
            ignores: ignored.is_some(),
        };
        Self { counting, ignored, segments: Mutex::default() }
    }

    fn tally(&self, segment: Segment) -> Tally {
        let Segments { tallies, unused } = &mut *lock(&self.segments);
        if unused.is_empty() {
            *unused = self.counting.batch();
        }
        let make = || (unused.pop().expect("a batch has tallies"), Runs::default());
        tallies.entry(segment).or_insert_with(make).0
    }

    /// How often each instruction ran since this was last asked.
    pub fn take(&self) -> Vec<InstructionCount> {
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
        instructions
    }
}
