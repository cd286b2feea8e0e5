//! What every probe is, and what it is told.

use std::ops::Range;

use qperf_format::arch::{Arch, Hook, Rounds};
use qperf_format::event::EventId;
use qperf_format::recording::{Span, Value};

use crate::guest::Origin;
use crate::qemu::{Block, Vcpu};
use crate::sampling::Samplers;

pub trait Probe: Send + Sync {
    /// Called for each block that QEMU translates. Operations on one instruction run in the order in
    /// which they were attached.
    fn attach(&'static self, translation: &Translation);

    /// Whether it is also attached while the plugin rests, when nothing is sampled or counted.
    fn stays_while_disabled(&self) -> bool {
        false
    }

    /// Called when a rest ends, to forget what may have changed unseen.
    fn on_enabled(&self) {}

    /// Called before the guest's first instruction runs.
    fn start(&'static self) {}

    /// Called a few times a second, to write what would be lost if QEMU were killed.
    fn flush(&self) {}

    /// Called when sampling is paused or goes on, before the summary that confirms it.
    fn set_paused(&self, _is_paused: bool) {}

    /// Called wherever the recording may end, to write all that is due. The guest may run on.
    fn finish(&self) {}

    /// The spans that would be cut off if the recording ended now.
    fn unfinished(&self) -> Vec<Span> {
        Vec::new()
    }
}

/// Something to run on each sampler whenever its instructions pass a multiple of `period`. It may also
/// run in between.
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

/// A block that is being translated. It is never empty.
pub struct Translation<'a> {
    pub arch: &'static Arch,
    pub block: &'a Block,
    pub origin: Origin<'a>,
    /// The entries of marked functions in it, in order: the instruction's index and the function's.
    pub marked: Vec<(usize, usize)>,
}

/// Instructions of a block that all belong to one phase.
pub struct Stretch {
    /// Those that count once each.
    pub plain: Range<usize>,
    /// Set if a repeated string instruction follows them, which counts once for each round.
    pub repeat: Option<Rounds>,
}

impl Translation<'_> {
    /// The hook that the block is, known by the no-op that each starts with.
    pub fn hook(&self) -> Option<Hook> {
        let Self { arch, block, .. } = self;
        let second_is = |rest: &[u8]| {
            block.len() > 1 && block.instruction(1).with_bytes(|second| second == rest)
        };
        let found = block.instruction(0).with_bytes(|first| {
            arch.hooks.iter().find(|(_, signature)| {
                signature
                    .strip_prefix(first)
                    .is_some_and(|rest| rest.is_empty() || !first.is_empty() && second_is(rest))
            })
        });
        found.map(|&(hook, _)| hook)
    }

    /// The indexes of the instructions that wait for an interrupt.
    pub fn halts(&self) -> impl Iterator<Item = usize> {
        let is_halt = |bytes: &[u8]| self.arch.is_halt(bytes);
        (0..self.block.len())
            .filter(move |&index| self.block.instruction(index).with_bytes(is_halt))
    }

    /// How many instructions, from this one on, are already counted when it starts. That holds for a
    /// probe that is attached before the one that counts.
    pub fn counted_ahead(&self, index: usize) -> i64 {
        let stretch = self.stretches().find(|it| it.plain.start < index && index < it.plain.end);
        stretch.map_or(0, |it| (it.plain.end - index) as i64)
    }

    /// Code can fall into a marked function, so a block is cut at each one's entry.
    pub fn stretches(&self) -> impl Iterator<Item = Stretch> {
        let cuts = self.marked.iter().map(|&(index, _)| index);
        let ranges = [0].into_iter().chain(cuts.clone()).zip(cuts.chain([self.block.len()]));
        ranges.filter(|(start, end)| start < end).map(|(start, end)| {
            // A repeated string instruction always ends its block.
            let repeat = self.arch.repeat_prefix.and_then(|_| {
                self.block.instruction(end - 1).with_bytes(|bytes| self.arch.rounds(bytes))
            });
            Stretch { plain: start..end - usize::from(repeat.is_some()), repeat }
        })
    }
}
