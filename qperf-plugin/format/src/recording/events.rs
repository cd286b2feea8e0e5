//! Everything in a recording that is not a sample.

use super::chunk::{self, Chunk};
use super::{Location, Moment};
use crate::arch::Mode;
use crate::bytes::{Decoder, Encoder, Malformed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkKind {
    WorkloadStart,
    WorkloadStop,
    /// The guest's own named mark.
    Named,
    /// The entry of the watched function with the mark's name.
    Function,
}

/// A point in the guest's instruction stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    pub kind: MarkKind,
    pub name: String,
    /// Its `marks` is this mark's index.
    pub moment: Moment,
    pub cpu: Option<u32>,
    /// The sampling clock of the vCPU that reached it. It runs only when instructions are sampled.
    pub instructions: u64,
}

/// A module's code was found running this far from where it was linked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    pub module: u8,
    pub offset: u64,
}

/// A place at which a run can be cut into phases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// When the console reached this length.
    Console(u64),
    /// At the mark with this index.
    Mark(u64),
    End,
}

impl Cut {
    pub fn precedes(self, moment: Moment) -> bool {
        match self {
            Self::Console(length) => moment.console >= length,
            Self::Mark(index) => moment.marks > index,
            Self::End => false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstructionCount {
    pub location: Location,
    pub mode: Mode,
    pub count: u64,
}

/// How often instructions ran since the last cut. A long list takes several events, of which
/// the last names the cut that ends it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counts {
    pub instructions: Vec<InstructionCount>,
    pub until: Option<Cut>,
}

/// The sum so far of what the guest added to one of its counters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counter {
    pub name: String,
    pub total: u64,
}

impl Counter {
    pub fn chunk(&self) -> Chunk {
        let mut out = Encoder::default();
        out.bytes(&self.name);
        out.unsigned(self.total);
        Chunk::new(chunk::COUNTER, &out.0)
    }

    pub(super) fn decode(payload: &[u8]) -> Result<Self, Malformed> {
        let mut input = Decoder(payload);
        Ok(Self { name: input.text()?, total: input.unsigned()? })
    }
}

/// Written when QEMU exits in good order, and when sampling is paused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub micros: u64,
    /// The sampling clocks of all vCPUs, added up.
    pub instructions: u64,
    pub dropped_samples: u64,
    pub dropped_marks: u64,
    /// Callbacks that the plugin abandoned because of a fault of its own.
    pub faults: u64,
    /// QEMU's own, in all its threads.
    pub cpu_micros: u64,
    pub peak_memory_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Mark(Mark),
    Placement(Placement),
    Counts(Counts),
    Summary(Summary),
}

impl Event {
    pub fn chunk(&self) -> Chunk {
        let mut out = Encoder::default();
        match self {
            Self::Mark(mark) => {
                out.unsigned(0_u8);
                out.unsigned(mark.kind as u8);
                out.bytes(&mark.name);
                let Moment { micros, console, marks } = mark.moment;
                [micros, console, marks].into_iter().for_each(|value| out.unsigned(value));
                out.optional(mark.cpu);
                out.unsigned(mark.instructions);
            }
            Self::Placement(placement) => {
                out.unsigned(1_u8);
                out.unsigned(placement.module);
                out.unsigned(placement.offset);
            }
            Self::Counts(counts) => {
                out.unsigned(2_u8);
                counts.encode(&mut out);
            }
            Self::Summary(summary) => {
                out.unsigned(3_u8);
                out.unsigned(summary.micros);
                out.unsigned(summary.instructions);
                out.unsigned(summary.dropped_samples);
                out.unsigned(summary.dropped_marks);
                out.unsigned(summary.faults);
                out.unsigned(summary.cpu_micros);
                out.unsigned(summary.peak_memory_bytes);
            }
        }
        Chunk::new(chunk::EVENT, &out.0)
    }

    pub(super) fn decode(payload: &[u8]) -> Result<Self, Malformed> {
        use MarkKind::{Function, Named, WorkloadStart, WorkloadStop};
        let input = &mut Decoder(payload);
        Ok(match input.unsigned::<u8>()? {
            0 => Self::Mark(Mark {
                kind: input.one_of(&[WorkloadStart, WorkloadStop, Named, Function])?,
                name: input.text()?,
                moment: Moment {
                    micros: input.unsigned()?,
                    console: input.unsigned()?,
                    marks: input.unsigned()?,
                },
                cpu: input.optional()?,
                instructions: input.unsigned()?,
            }),
            1 => {
                Self::Placement(Placement { module: input.unsigned()?, offset: input.unsigned()? })
            }
            2 => Self::Counts(Counts::decode(input)?),
            3 => Self::Summary(Summary {
                micros: input.unsigned()?,
                instructions: input.unsigned()?,
                dropped_samples: input.unsigned()?,
                dropped_marks: input.unsigned()?,
                faults: input.unsigned()?,
                cpu_micros: input.unsigned()?,
                peak_memory_bytes: input.unsigned()?,
            }),

            _ => return Err(Malformed),
        })
    }
}

impl Counts {
    fn encode(&self, out: &mut Encoder) {
        let (mut address, mut count) = (0, 0);
        out.list(&self.instructions, |out, instruction| {
            out.optional(instruction.location.module);
            out.delta(&mut address, instruction.location.address);
            out.unsigned(instruction.mode as u8);
            out.delta(&mut count, instruction.count);
        });
        let (kind, position) = match self.until {
            None => (0_u8, 0),
            Some(Cut::Console(length)) => (1, length),
            Some(Cut::Mark(index)) => (2, index),
            Some(Cut::End) => (3, 0),
        };
        out.unsigned(position);
        out.unsigned(kind);
    }

    fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        let (mut address, mut count) = (0, 0);
        let instructions = input.list(|input| {
            Ok(InstructionCount {
                location: Location {
                    module: input.optional()?,
                    address: input.delta(&mut address)?,
                },
                mode: input.one_of(&Mode::ALL)?,
                count: input.delta(&mut count)?,
            })
        })?;
        let position = input.unsigned()?;
        let cuts = [None, Some(Cut::Console(position)), Some(Cut::Mark(position)), Some(Cut::End)];
        Ok(Self { instructions, until: input.one_of(&cuts)? })
    }
}
