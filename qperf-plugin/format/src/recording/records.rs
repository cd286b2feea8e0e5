//! The kinds of record, and those that need no file of their own. A reader ignores any bytes after
//! the fields that it knows, so a later release can add fields at the end of a record.

use super::chunk::{self, Chunk, Envelope};
use super::mark::Mark;
use super::memory::StackUse;
use super::module::{Map, Module};
use super::sample::Moment;
use crate::wire::{Decoder, Malformed, Wire, wire_struct};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record {
    Samples(Unread),
    Counts(Unread),
    Paths(Unread),
    PathCounts(Unread),
    Spans(Unread),
    Times(Unread),
    HeapChanges(Unread),
    StackUse(StackUse),
    Module(Module),
    Map(Map),
    Mark(Mark),
    Counter(Counter),
    Summary(Summary),
    Disabled(Disabled),
    /// A chunk whose checksum or content is wrong. The next chunk may be sound.
    Damaged,
}

/// A large record that the reader has passed over. The reader decodes it on request, at any time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unread {
    pub(super) envelope: Envelope,
    /// Where the payload starts in the file.
    pub(super) position: u64,
}

impl Record {
    /// Decodes one of the small records. Gives `None` for a kind that this release does not know.
    pub(super) fn decode(kind: u8, input: &mut Decoder) -> Result<Option<Self>, Malformed> {
        Ok(Some(match kind {
            chunk::MODULE => Self::Module(Module::decode(input)?),
            chunk::MAP => Self::Map(Map::get(input)?),
            chunk::MARK => Self::Mark(Mark::decode(input)?),
            chunk::COUNTER => Self::Counter(Counter::get(input)?),
            chunk::SUMMARY => Self::Summary(Summary::get(input)?),
            chunk::DISABLED => Self::Disabled(Disabled::decode(input)?),
            chunk::STACK_USE => Self::StackUse(StackUse::decode(input)?),
            _ => return Ok(None),
        }))
    }
}

/// The sum so far of what the guest has added to one of its counters. A later record with the same
/// name replaces this one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counter {
    pub name: String,
    pub total: u64,
}

impl Counter {
    pub fn chunk(&self) -> Chunk {
        Chunk::new(chunk::COUNTER, &self.to_bytes())
    }
}

/// In a run with `--only`, says that the plugin has disabled or enabled its instrumentation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Disabled {
    /// Whether instrumentation is disabled here. If not, it is enabled again.
    pub begins: bool,
    /// The first or the last moment without instrumentation. Only `console` and `marks` are stored.
    pub moment: Moment,
}

impl Disabled {
    pub fn chunk(&self) -> Chunk {
        Chunk::encode(chunk::DISABLED, |out| {
            out.unsigned(self.begins);
            out.unsigned(self.moment.console);
            out.unsigned(self.moment.marks);
        })
    }

    fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        let (begins, console, marks) = (input.flag()?, input.unsigned()?, input.unsigned()?);
        Ok(Self { begins, moment: Moment { console, marks, ..Moment::default() } })
    }
}

/// The run's totals. The plugin writes them when QEMU exits in good order, and when sampling is
/// paused or resumed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub micros: u64,
    /// The instructions of all vCPUs, or zero in a run that does not count them.
    pub instructions: u64,
    pub dropped_samples: u64,
    pub dropped_marks: u64,
    /// How many of the plugin's callbacks ended in a panic.
    pub faults: u64,
    /// The CPU time of all of QEMU's threads.
    pub cpu_micros: u64,
    pub peak_memory_bytes: u64,
}

impl Summary {
    pub fn chunk(&self) -> Chunk {
        Chunk::new(chunk::SUMMARY, &self.to_bytes())
    }
}

wire_struct! { Counter { name, total } }
wire_struct! { Summary {
    micros, instructions, dropped_samples, dropped_marks, faults, cpu_micros, peak_memory_bytes
} }
