//! The kinds of record, and those that need no file of their own. A reader ignores any bytes after
//! the fields that it knows, so a later release can add fields at the end of a record.

use super::chunk::{self, Chunk, Envelope};
use super::mark::Mark;
use super::module::{Map, Module};
use super::sample::Moment;
use crate::bytes::{Decoder, Malformed};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record {
    Samples(Unread),
    Counts(Unread),
    Spans(Unread),
    Times(Unread),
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
            chunk::MAP => Self::Map(Map::decode(input)?),
            chunk::MARK => Self::Mark(Mark::decode(input)?),
            chunk::COUNTER => Self::Counter(Counter::decode(input)?),
            chunk::SUMMARY => Self::Summary(Summary::decode(input)?),
            chunk::DISABLED => Self::Disabled(Disabled::decode(input)?),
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
        Chunk::encode(chunk::COUNTER, |out| {
            out.bytes(&self.name);
            out.unsigned(self.total);
        })
    }

    pub(super) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        Ok(Self { name: input.text()?, total: input.unsigned()? })
    }
}

/// In a run with `--only`, says that the plugin has disabled or enabled its instrumentation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Disabled {
    /// Whether the time without instrumentation begins, and not ends.
    pub begins: bool,
    /// The first moment that is missed, or the last. Only its console length and marks are stored.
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
        Chunk::encode(chunk::SUMMARY, |out| {
            out.unsigned(self.micros);
            out.unsigned(self.instructions);
            out.unsigned(self.dropped_samples);
            out.unsigned(self.dropped_marks);
            out.unsigned(self.faults);
            out.unsigned(self.cpu_micros);
            out.unsigned(self.peak_memory_bytes);
        })
    }

    pub(super) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        Ok(Self {
            micros: input.unsigned()?,
            instructions: input.unsigned()?,
            dropped_samples: input.unsigned()?,
            dropped_marks: input.unsigned()?,
            faults: input.unsigned()?,
            cpu_micros: input.unsigned()?,
            peak_memory_bytes: input.unsigned()?,
        })
    }
}
