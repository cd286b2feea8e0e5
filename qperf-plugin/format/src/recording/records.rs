//! The kinds of record. A reader ignores bytes after the fields that it knows, so a later release
//! can add fields at the end of each.

use super::chunk::{self, Chunk, Envelope};
use super::sample::Moment;
use crate::address::{ModuleId, Placement};
use crate::bytes::{Decoder, Encoder, Malformed};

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
    /// A chunk whose checksum or content is wrong. The next may be sound.
    Damaged,
}

/// A large record that the reader passed over. It can read it when asked, then or later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unread {
    pub(super) envelope: Envelope,
    /// Where its payload starts in the file.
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

/// A file whose code the guest runs. It can be declared at any point of a recording.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    pub id: ModuleId,
    pub name: String,
    /// Equal for two files exactly when they hold the same code.
    pub identity: String,
    /// Its distance from where it was linked, if the user stated that.
    pub fixed_offset: Option<u64>,
    pub role: Role,
}

/// How a module came to be in the run, which decides what it takes to recognize its code.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// It is booted, so it may patch, free and map parts of itself as it likes.
    #[default]
    Kernel,
    /// The user named it.
    Program,
    /// It was found in a search, and is declared only once it has run.
    Found,
    /// It is no file, but code that these have in common. Its addresses are those of the first, and
    /// each placement says how far above a file's own they are.
    Shared(Vec<Placement>),
}

impl Module {
    pub fn chunk(&self) -> Chunk {
        Chunk::encode(chunk::MODULE, |out| self.encode(out))
    }

    pub(crate) fn encode(&self, out: &mut Encoder) {
        out.unsigned(self.id.0);
        out.bytes(&self.name);
        out.bytes(&self.identity);
        out.optional(self.fixed_offset);
        let (role, members): (u8, &[_]) = match &self.role {
            Role::Kernel => (0, &[]),
            Role::Program => (1, &[]),
            Role::Found => (2, &[]),
            Role::Shared(members) => (3, members),
        };
        out.unsigned(role);
        out.list(members, |out, member| {
            out.unsigned(member.module.0);
            out.unsigned(member.offset);
        });
    }

    pub(crate) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        let module = Self::decode_after_id(ModuleId(input.unsigned()?), input)?;
        if input.0.is_empty() {
            return Ok(module);
        }
        let role = input.unsigned::<u64>()?;
        let members = input.trailing_list(|input| {
            Ok(Placement { module: ModuleId(input.unsigned()?), offset: input.unsigned()? })
        })?;
        let role = match role {
            1 => Role::Program,
            2 => Role::Found,
            3 => Role::Shared(members),
            _ => Role::Kernel,
        };
        Ok(Self { role, ..module })
    }

    pub(super) fn decode_after_id(id: ModuleId, input: &mut Decoder) -> Result<Self, Malformed> {
        let (name, identity) = (input.text()?, input.text()?);
        Ok(Self { id, name, identity, fixed_offset: input.optional()?, role: Role::Kernel })
    }
}

/// A module's code was found running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Map {
    pub placement: Placement,
    /// The root of the page table in which the placement holds, or `None` if it may hold in any.
    pub address_space: Option<u64>,
}

impl Map {
    pub fn in_any_address_space(placement: Placement) -> Self {
        Self { placement, address_space: None }
    }

    pub fn chunk(&self) -> Chunk {
        Chunk::encode(chunk::MAP, |out| {
            out.unsigned(self.placement.module.0);
            out.unsigned(self.placement.offset);
            out.optional(self.address_space);
        })
    }

    fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        let (module, offset) = (ModuleId(input.unsigned()?), input.unsigned()?);
        Ok(Self { placement: Placement { module, offset }, address_space: input.optional()? })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkKind {
    WorkloadStart,
    WorkloadStop,
    /// The guest's own named mark.
    Named,
    /// The entry of the marked function with the mark's name.
    Function,
    /// The host has pressed Enter after the workload's command.
    Enter,
    /// The guest is stuck in a fault handler. The mark's name says in which, and why.
    Stuck,
}

impl MarkKind {
    /// In the order of their numbers in a recording.
    pub const ALL: [Self; 6] = [
        Self::WorkloadStart,
        Self::WorkloadStop,
        Self::Named,
        Self::Function,
        Self::Enter,
        Self::Stuck,
    ];
}

/// A point in the guest's instruction stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    pub kind: MarkKind,
    pub name: String,
    /// The moment's count of marks is this mark's index.
    pub moment: Moment,
    pub cpu: Option<u32>,
}

impl Mark {
    pub fn chunk(&self) -> Chunk {
        let Moment { micros, instructions, console, marks } = self.moment;
        Chunk::encode(chunk::MARK, |out| {
            out.unsigned(self.kind as u8);
            out.bytes(&self.name);
            [micros, console, marks].into_iter().for_each(|number| out.unsigned(number));
            out.optional(self.cpu);
            out.unsigned(instructions);
        })
    }

    pub(super) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        let (kind, name) = (input.one_of(&MarkKind::ALL)?, input.text()?);
        let (micros, console, marks) = (input.unsigned()?, input.unsigned()?, input.unsigned()?);
        let (cpu, instructions) = (input.optional()?, input.unsigned()?);
        Ok(Self { kind, name, moment: Moment { micros, instructions, console, marks }, cpu })
    }
}

/// The sum so far of what the guest added to one of its counters. A later one replaces it.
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

/// In a run of one phase, the plugin has stopped watching the guest, or goes on watching it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Disabled {
    pub begins: bool,
    /// The first moment that is missed, or the last. It has no time and no instructions.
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

/// Written when QEMU exits in good order, and when sampling is paused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub micros: u64,
    /// Those of all vCPUs, if they are an event.
    pub instructions: u64,
    pub dropped_samples: u64,
    pub dropped_marks: u64,
    /// Callbacks that the plugin abandoned because of a fault of its own.
    pub faults: u64,
    /// QEMU's own, in all its threads.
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
