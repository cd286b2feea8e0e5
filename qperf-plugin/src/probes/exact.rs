//! Counts every instruction, and writes the counts out wherever the run may later be cut.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use qperf_format::address::{Location, RunningAddress};
use qperf_format::arch::{Access, Mode};
use qperf_format::event::EventId;
use qperf_format::plan::Plan;
use qperf_format::recording::{Counts, Cut, InstructionCount};

use super::probe::{Probe, Stretch, Translation};
use crate::guest::Machine;
use crate::lane::Lanes;
use crate::qemu::{Callback, Instruction, Scoreboard, Slot, Vcpu};
use crate::sync::lock;

const SLOTS_PER_SCOREBOARD: usize = 4096;
const COUNTS_PER_RECORD: usize = 100_000;

/// How often a segment has run.
#[derive(Clone)]
enum Tally {
    Inline(Slot),
    Shared(Arc<AtomicU64>),
}

impl Tally {
    /// Counts each time that the instruction starts, or each access of this kind that it makes.
    fn attach(self, instruction: &Instruction, per_access: Option<Access>) {
        match (self, per_access) {
            (Self::Inline(slot), None) => instruction.add(slot, 1),
            (Self::Inline(slot), Some(access)) => instruction.add_per_access(access, slot),
            (Self::Shared(count), None) => instruction.call(Increment(count)),
            (Self::Shared(count), Some(access)) => {
                instruction.call_per_access(access, Increment(count))
            }
        }
    }

    fn total(&self) -> u64 {
        match self {
            Self::Inline(slot) => slot.sum(),
            Self::Shared(count) => count.load(Relaxed),
        }
    }
}

struct Increment(Arc<AtomicU64>);

impl Callback for Increment {
    fn run(&self, _: &Vcpu) {
        self.0.fetch_add(1, Relaxed);
    }
}

/// Instructions that always run together. Translating them again reuses their tally.
#[derive(PartialEq, Eq, Hash)]
struct Segment {
    start: Location,
    mode: Mode,
    sizes: Box<[u8]>,
}

#[derive(Default)]
struct Segments {
    /// Each segment's tally, and how much of its total is already written.
    tallies: HashMap<Segment, (Tally, u64)>,
    scoreboard: Option<Scoreboard>,
}

pub struct ExactCounts {
    lanes: &'static Lanes,
    event: EventId,
    segments: Mutex<Segments>,
}

impl Probe for ExactCounts {
    fn attach(&'static self, translation: &Translation) {
        let (&Translation { arch, block, .. }, guest) = (translation, self.lanes.guest);
        let block_start = block.instruction(0).address();
        let (origin, mode) = guest.at_translation(block, |machine| {
            match guest.locator.location(RunningAddress(block_start), machine) {
                known @ Location::Known(_) => (known, Mode::Unknown),
                // Only code that no module holds is named by its mode.
                unknown => (unknown, arch.mode(|name| machine.register(name))),
            }
        });
        let attach = |range: Range<usize>, per_access| {
            let first = block.instruction(range.start);
            let start = origin.plus(first.address().wrapping_sub(block_start));
            let sizes = range.map(|index| block.instruction(index).size() as u8).collect();
            self.tally(Segment { start, mode, sizes }).attach(&first, per_access);
        };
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
    }

    fn finish(&self) {
        self.cut(Cut::End);
    }
}

impl ExactCounts {
    pub fn new(lanes: &'static Lanes, event: EventId, _plan: &'static Plan) -> Self {
        Self { lanes, event, segments: Mutex::default() }
    }

    fn tally(&self, segment: Segment) -> Tally {
        let Segments { tallies, scoreboard } = &mut *lock(&self.segments);
        let slot = tallies.len() % SLOTS_PER_SCOREBOARD;
        let (tally, _) = tallies.entry(segment).or_insert_with(|| {
            if slot == 0 && self.lanes.clock.countdowns.are_inline() {
                *scoreboard = Scoreboard::new(SLOTS_PER_SCOREBOARD);
            }
            let inline = scoreboard.map(|board| Tally::Inline(board.slot(slot)));
            (inline.unwrap_or_else(|| Tally::Shared(Arc::default())), 0)
        });
        tally.clone()
    }

    /// Writes how often each instruction ran since the last cut.
    pub fn cut(&self, until: Cut) {
        let mut segments = lock(&self.segments);
        let mut instructions = Vec::new();
        for (segment, (tally, written)) in &mut segments.tallies {
            let total = tally.total();
            let count = total - std::mem::replace(written, total);
            let mut location = segment.start;
            for &size in segment.sizes.iter().filter(|_| count > 0) {
                instructions.push(InstructionCount { location, mode: segment.mode, count });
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
