//! The probe of `--exact`. It splits each block into segments, which are instructions that always
//! run together, and counts the runs of each segment in a [`Tally`].

use std::ops::Range;
use std::sync::Mutex;

use qperf_format::address::Location;
use qperf_format::arch::{Mode, Rounds};
use qperf_format::plan::Plan;
use qperf_format::recording::InstructionCount;

use super::ignored::IgnoredCalls;
use super::tally::{Counting, Runs, Tally};
use crate::hash::QuickMap;
use crate::probes::probe::{BlockPart, Probe, Translation};
use crate::sampling::Samplers;
use crate::sync::lock;

/// The key of a tally. A segment that is translated again has the same key, and reuses its tally.
#[derive(PartialEq, Eq, Hash)]
struct Segment {
    start: Location,
    mode: Mode,
    sizes: Box<[u8]>,
    /// Whether the tally goes up by two for each run, as for a `rep` with two accesses in a round.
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
        let Translation { arch, block, origin, .. } = translation;
        let mode = origin.naming_mode();
        let attach = |range: Range<usize>, rounds: Option<Rounds>| {
            let (first, start) = (block.instruction(range.start), origin.location(range.start));
            let sizes = block.sizes(range);
            let is_doubled = rounds.is_some_and(|it| it.is_doubled);
            let tally = self.tally(Segment { start, mode, sizes, is_doubled });
            self.counting.attach(tally, &first, rounds.map(|it| it.access));
        };
        if let Some(ignored) = &self.ignored {
            ignored.attach_to_start(translation);
        }
        for BlockPart { plain, repeat } in translation.parts() {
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
            ignored.attach_to_end(translation);
        }
    }

    fn on_enabled(&self) {
        self.ignored.iter().for_each(IgnoredCalls::assume_called);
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

    /// How often each instruction has run since the last call.
    pub fn take(&self) -> Vec<InstructionCount> {
        let mut segments = lock(&self.segments);
        let mut instructions = Vec::new();
        for (segment, (tally, written)) in &mut segments.tallies {
            let (runs, shift) = (tally.runs(), u8::from(segment.is_doubled));
            let now =
                Runs { all: runs.all >> shift, beneath_ignored: runs.beneath_ignored >> shift };
            let before = std::mem::replace(written, now);
            let count = now.all - before.all;
            if count == 0 {
                continue;
            }
            let beneath_ignored = now.beneath_ignored - before.beneath_ignored;
            let (mut location, mode) = (segment.start, segment.mode);
            for &size in &segment.sizes {
                instructions.push(InstructionCount { location, mode, count, beneath_ignored });
                location = location.plus(size.into());
            }
        }
        instructions
    }
}
