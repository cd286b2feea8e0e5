//! A mark records that the guest reached a certain point, such as a `--start-at` function or a
//! hook. A hook is an optional function that a guest calls to tell qperf something.

use super::chunk::{self, Chunk};
use super::sample::Moment;
use crate::wire::{Decoder, Malformed, Wire};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkKind {
    WorkloadStart,
    WorkloadStop,
    /// The guest has called its `mark` hook with the mark's name.
    Named,
    /// The guest has entered the `--start-at` or `--stop-at` function that has the mark's name.
    Function,
    /// The harness has pressed Enter after the workload's command.
    Enter,
    /// The guest is stuck in a fault handler. The mark's name says in which, and why.
    Stuck,
    /// A run of the benchmark with the mark's name has started, at a hook or a `--bench` function.
    BenchStart,
    /// That run has stopped. The mark's name is the unit of its amount.
    BenchStop,
    /// The time of `--stop-after` is over. The mark has a name if the guest was running then, and not halted.
    Deadline,
}

/// The most marks of each kind, so that a flood of one kind cannot crowd out another.
pub const MAX_MARKS: u64 = 100_000;

impl MarkKind {
    /// In the order of their numbers in a recording.
    pub const ALL: [Self; 9] = [
        Self::WorkloadStart,
        Self::WorkloadStop,
        Self::Named,
        Self::Function,
        Self::Enter,
        Self::Stuck,
        Self::BenchStart,
        Self::BenchStop,
        Self::Deadline,
    ];
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    pub kind: MarkKind,
    pub name: String,
    /// When the mark was made. `moment.marks` is this mark's own index.
    pub moment: Moment,
    pub cpu: Option<u32>,
    /// How much a benchmark's run has handled, or zero.
    pub amount: u64,
}

impl Mark {
    pub fn chunk(&self) -> Chunk {
        let Moment { micros, instructions, console, marks } = self.moment;
        Chunk::encode(chunk::MARK, |out| {
            out.unsigned(self.kind as u8);
            out.bytes(&self.name);
            [micros, console, marks].into_iter().for_each(|number| out.unsigned(number));
            self.cpu.put(out);
            out.unsigned(instructions);
            if self.kind == MarkKind::BenchStop {
                out.unsigned(self.amount);
            }
        })
    }

    pub(super) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        let (kind, name) = (input.one_of(&MarkKind::ALL)?, input.text()?);
        let (micros, console, marks) = (input.unsigned()?, input.unsigned()?, input.unsigned()?);
        let (cpu, instructions) = (Option::get(input)?, input.unsigned()?);
        let amount = if kind == MarkKind::BenchStop { input.unsigned()? } else { 0 };
        let moment = Moment { micros, instructions, console, marks };
        Ok(Self { kind, name, moment, cpu, amount })
    }
}
