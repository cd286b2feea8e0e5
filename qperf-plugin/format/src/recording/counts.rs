//! Exact counts of an event for each instruction, from one split point to the next.

use super::chunk::{self, Chunk};
use super::sample::Moment;
use crate::address::Location;
use crate::arch::Mode;
use crate::event::EventId;
use crate::wire::{Decoder, Encoder, Malformed, Wire};

/// A place in a run at which the plugin wrote out its exact counts. Exact figures exist only for
/// phases whose boundaries are split points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitPoint {
    /// When the console reached this length.
    Console(u64),
    /// At the [`Mark`](super::Mark) with this index.
    Mark(u64),
    End,
}

impl SplitPoint {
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
    /// In version 2, the part of `count` that ran inside calls made by a function of `--ignore`.
    pub beneath_ignored: u64,
}

/// What was counted since the last split point. A long list takes several records, and only the
/// last of them has `until`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counts {
    pub event: EventId,
    pub instructions: Vec<InstructionCount>,
    pub until: Option<SplitPoint>,
    /// For a split point at console text, whether it is exactly at the instruction that sent the
    /// text's last byte. If not, it is somewhat late.
    pub is_at_sender: bool,
}

impl Counts {
    pub fn chunk(&self) -> Chunk {
        Chunk::encode(chunk::COUNTS, |out| {
            out.unsigned(self.event);
            let (mut address, mut count) = (0, 0);
            out.list(&self.instructions, |out, instruction| {
                instruction.location.module().put(out);
                out.delta(&mut address, instruction.location.bits());
                out.unsigned(instruction.mode as u8);
                out.delta(&mut count, instruction.count);
            });
            encode_until(out, self.until);
            let beneath = self.instructions.iter().map(|it| it.beneath_ignored).zip(0_u64..);
            let beneath: Vec<_> = beneath.filter(|&(count, _)| count > 0).collect();
            out.list(&beneath, |out, &(count, index)| {
                out.unsigned(index);
                out.unsigned(count);
            });
            out.unsigned(self.is_at_sender);
        })
    }

    /// Reads what follows the event's id.
    pub(super) fn decode(event: EventId, input: &mut Decoder) -> Result<Self, Malformed> {
        let (mut address, mut count) = (0, 0);
        let mut instructions = input.list(|input| {
            let module = Option::get(input)?;
            Ok(InstructionCount {
                location: Location::new(module, input.delta(&mut address)?),
                mode: input.one_of(&Mode::ALL)?,
                count: input.delta(&mut count)?,
                beneath_ignored: 0,
            })
        })?;
        let until = decode_until(input)?;
        input.trailing_list(|input| {
            let instruction = instructions.get_mut(input.unsigned::<usize>()?).ok_or(Malformed)?;
            let beneath = Some(input.unsigned()?).filter(|&part| part <= instruction.count);
            instruction.beneath_ignored = beneath.ok_or(Malformed)?;
            Ok(())
        })?;
        let is_at_sender = !input.0.is_empty() && input.flag()?;
        Ok(Self { event, instructions, until, is_at_sender })
    }
}

pub(super) fn encode_until(out: &mut Encoder, until: Option<SplitPoint>) {
    let (kind, position) = match until {
        None => (0_u8, 0),
        Some(SplitPoint::Console(length)) => (1, length),
        Some(SplitPoint::Mark(index)) => (2, index),
        Some(SplitPoint::End) => (3, 0),
    };
    out.unsigned(position);
    out.unsigned(kind);
}

pub(super) fn decode_until(input: &mut Decoder) -> Result<Option<SplitPoint>, Malformed> {
    let position = input.unsigned()?;
    let (console, mark) = (SplitPoint::Console(position), SplitPoint::Mark(position));
    input.one_of(&[None, Some(console), Some(mark), Some(SplitPoint::End)])
}
