//! The trait that every probe implements, and what a probe is told about a block under translation.

use std::ops::Range;

use qperf_format::arch::{Arch, Hook, Rounds};
use qperf_format::event::EventId;
use qperf_format::recording::{Span, Value};

use crate::guest::Origin;
use crate::qemu::{Block, Vcpu};
use crate::sampling::Samplers;

pub trait Probe: Send + Sync {
    /// Called for each block that QEMU translates. Operations on one instruction run in the order
    /// in which they were attached.
    fn attach(&'static self, translation: &Translation);

    /// Whether the probe is attached even while instrumentation is disabled, as it is outside the
    /// phase of `--only` and while a live run is paused.
    fn stays_while_disabled(&self) -> bool {
        false
    }

    /// Whether the probe slows nearly every block. A timed run follows its tasks from the guest's
    /// reset, so it disables no other probes.
    fn is_costly(&self) -> bool {
        false
    }

    /// Called when instrumentation is enabled again, to forget what may have changed unseen.
    fn on_enabled(&self) {}

    /// Called before the guest's first instruction runs.
    fn start(&'static self) {}

    /// Called a few times a second, to write what would be lost if QEMU were killed.
    fn flush(&self) {}

    /// Called when sampling is paused or resumed, before the summary record that confirms it.
    fn set_paused(&self, _is_paused: bool) {}

    /// Called wherever the recording may end, to write all pending records. The guest may run on.
    fn finish(&self) {}

    /// The spans (timed intervals) that would be unfinished if the recording ended now.
    fn unfinished(&self) -> Vec<Span> {
        Vec::new()
    }
}

/// A function to run on each thread whenever the thread's instruction count passes a multiple of
/// `period`. The function also runs before each sample and for other polls.
pub struct Poll {
    pub period: u64,
    pub run: Box<dyn Fn(&Vcpu) + Send + Sync>,
}

/// What a probe needs to sample one event.
#[derive(Clone, Copy)]
pub struct Sampling {
    pub samplers: &'static Samplers,
    pub event: EventId,
    pub period: u64,
}

impl Sampling {
    pub fn value(&self, weight: u64) -> Value {
        Value { event: self.event, weight }
    }

    pub fn one_period(&self) -> Value {
        self.value(self.period)
    }
}

/// A block that is being translated. The block is never empty.
pub struct Translation<'a> {
    /// The block's instruction set: on 32-bit Arm, either Arm or Thumb.
    pub arch: &'static Arch,
    pub block: &'a Block,
    pub origin: Origin<'a>,
    /// The entries of `--start-at` and `--stop-at` functions in the block, in order. Each is the
    /// index of an instruction, and that of the function.
    pub marked: Vec<(usize, usize)>,
    /// Whether instrumentation is disabled, so that most other blocks run unseen.
    pub is_disabled: bool,
}

/// A run of a block's instructions within which no phase can begin.
pub struct BlockPart {
    /// The indexes of the instructions that count once each.
    pub plain: Range<usize>,
    /// Set if an x86 `rep` instruction follows, which counts once for each round.
    pub repeat: Option<Rounds>,
}

impl Translation<'_> {
    /// The function of `guest-hooks` that starts at this block, if any.
    pub fn hook(&self) -> Option<Hook> {
        self.origin.hook(self.arch)
    }

    /// The indexes of the instructions that wait for an interrupt.
    pub fn halts(&self) -> impl Iterator<Item = usize> {
        let is_halt = |bytes: &[u8]| self.arch.is_halt(bytes);
        (0..self.block.len())
            .filter(move |&index| self.block.instruction(index).with_bytes(is_halt))
    }

    /// How many instructions, from this one on, were already counted at the start of its part. That
    /// depends on whether a callback is attached after the probe that counts.
    pub fn counted_ahead(&self, index: usize, is_after_count: bool) -> i64 {
        let part = self
            .parts()
            .find(|it| it.plain.contains(&index) && (is_after_count || it.plain.start < index));
        part.map_or(0, |it| (it.plain.end - index) as i64)
    }

    /// Splits the block at each entry in `marked`, since code can fall through into a function.
    pub fn parts(&self) -> impl Iterator<Item = BlockPart> {
        let entries = self.marked.iter().map(|&(index, _)| index);
        let ranges = [0].into_iter().chain(entries.clone()).zip(entries.chain([self.block.len()]));
        ranges.filter(|(start, end)| start < end).map(|(start, end)| {
            // A `rep` instruction always ends its block.
            let repeat = self.arch.repeat_prefix.and_then(|_| {
                self.block.instruction(end - 1).with_bytes(|bytes| self.arch.rounds(bytes))
            });
            BlockPart { plain: start..end - usize::from(repeat.is_some()), repeat }
        })
    }
}
