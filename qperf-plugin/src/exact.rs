//! Counts every instruction, and writes the counts out wherever the run may later be cut.

use std::collections::HashMap;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use qperf_format::arch::{Access, Mode};
use qperf_format::console::{Matcher, VisibleText};
use qperf_format::recording::{Counts, Cut, Event, InstructionCount, Location};

use crate::clock::Counters;
use crate::machine::Machine;
use crate::output::Output;
use crate::profiler::{Profiler, lock};
use crate::qemu::{Block, Callback, Instruction, Scoreboard, Slot, Vcpu};

/// Instructions between looks at the console, and so the most by which a marker's cut is late.
pub const CONSOLE_POLL_PERIOD: u64 = 900;
/// Enough for a marker that was echoed or quoted before it really came.
const MAX_CUTS_PER_MARKER: u32 = 16;
const SLOTS_PER_SCOREBOARD: usize = 4096;
const COUNTS_PER_EVENT: usize = 100_000;

#[derive(Clone)]
enum Counter {
    Inline(Slot),
    Shared(Arc<AtomicU64>),
}

impl Counter {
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

/// Instructions that always run together. Translating them again reuses their counter.
#[derive(PartialEq, Eq, Hash)]
struct Segment {
    start: Location,
    mode: Mode,
    sizes: Box<[u8]>,
}

#[derive(Default)]
struct Segments {
    /// Each with the part of its total that is already written.
    counters: HashMap<Segment, (Counter, u64)>,
    scoreboard: Option<Scoreboard>,
}

struct MarkerSearch {
    visible: VisibleText,
    /// Each with the cuts that it may still make.
    matchers: Vec<(Matcher, u32)>,
    scanned: u64,
}

pub struct ExactCounts {
    segments: Mutex<Segments>,
    search: Option<Mutex<MarkerSearch>>,
}

impl ExactCounts {
    pub fn new(markers: &[String]) -> Self {
        let matchers =
            markers.iter().map(|text| (Matcher::new(text), MAX_CUTS_PER_MARKER)).collect();
        let search = MarkerSearch { visible: VisibleText::default(), matchers, scanned: 0 };
        Self {
            segments: Mutex::default(),
            search: (!markers.is_empty()).then(|| Mutex::new(search)),
        }
    }

    pub fn has_markers(&self) -> bool {
        self.search.is_some()
    }

    /// Attaches counters to a range of the block, and to the repeated instruction after it, if any.
    pub fn instrument(
        &self,
        profiler: &Profiler,
        block: &Block,
        plain: Range<usize>,
        repeat: Option<Access>,
    ) {
        let arch = profiler.settings.arch;
        let (origin, mode) = profiler.at_translation(block, |machine| {
            let origin = profiler.locator.location(block.instruction(0).address(), machine);
            // Only code without symbols is named by its mode.
            let mode = origin
                .module
                .map_or_else(|| arch.mode(|name| machine.register(name)), |_| Mode::Unknown);
            (origin, mode)
        });
        let inline = matches!(profiler.counters(), Counters::Inline { .. });
        let attach = |range: Range<usize>, per_access| {
            let first = block.instruction(range.start);
            let distance = first.address().wrapping_sub(block.instruction(0).address());
            let start = Location { address: origin.address.wrapping_add(distance), ..origin };
            let sizes = range.map(|index| block.instruction(index).size() as u8).collect();
            self.counter(start, mode, sizes, inline).attach(&first, per_access);
        };
        // A fault or a device access leaves a block early, so each gets a new counter after it.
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

    fn counter(&self, start: Location, mode: Mode, sizes: Box<[u8]>, inline: bool) -> Counter {
        let Segments { counters, scoreboard } = &mut *lock(&self.segments);
        let slot = counters.len() % SLOTS_PER_SCOREBOARD;
        let (counter, _) = counters.entry(Segment { start, mode, sizes }).or_insert_with(|| {
            if inline && slot == 0 {
                *scoreboard = Scoreboard::new(SLOTS_PER_SCOREBOARD);
            }
            let inline = scoreboard.map(|board| Counter::Inline(board.slot(slot)));
            (inline.unwrap_or_else(|| Counter::Shared(Arc::default())), 0)
        });
        counter.clone()
    }

    /// Cuts once for each marker that the console has completed since the last call.
    pub fn cut_at_markers(&self, profiler: &Profiler) {
        let Some(search) = &self.search else { return };
        let length = profiler.console_length();
        let MarkerSearch { visible, matchers, scanned } = &mut *lock(search);
        while *scanned < length {
            let mut text = [0; 512];
            let Ok(count @ 1..) = profiler.console.read_at(&mut text, *scanned) else { return };
            for &byte in &text[..count] {
                *scanned += 1;
                if !visible.shows(byte) {
                    continue;
                }
                for (matcher, cuts_left) in matchers.iter_mut() {
                    if matcher.completed_by(byte) && *cuts_left > 0 {
                        *cuts_left -= 1;
                        self.cut(Cut::Console(*scanned), &profiler.output);
                    }
                }
            }
        }
    }

    /// Writes how often each instruction ran since the last cut.
    pub fn cut(&self, until: Cut, output: &Output) {
        let mut segments = lock(&self.segments);
        let mut instructions = Vec::new();
        for (segment, (counter, written)) in &mut segments.counters {
            let total = counter.total();
            let count = total - std::mem::replace(written, total);
            let mut location = segment.start;
            for &size in segment.sizes.iter().filter(|_| count > 0) {
                instructions.push(InstructionCount { location, mode: segment.mode, count });
                location.address = location.address.wrapping_add(size.into());
            }
        }
        instructions.sort_unstable_by_key(|instruction| instruction.location);
        let mut parts = instructions.chunks(COUNTS_PER_EVENT);
        let last = parts.next_back().unwrap_or_default();
        let write = |part: &[InstructionCount], until| {
            output.event(&Event::Counts(Counts { instructions: part.to_vec(), until }))
        };
        // A list with a part missing must not be closed, or it would pass for a whole one.
        if parts.all(|part| write(part, None)) {
            write(last, Some(until));
        }
    }
}
