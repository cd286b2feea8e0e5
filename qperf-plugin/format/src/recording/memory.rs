//! The records of `--memory`: each stack at its deepest, and how the heap changed between split points.

use super::chunk::{self, Chunk};
use super::counts::{SplitPoint, decode_until, encode_until};
use super::paths::PathId;
use super::sample::Task;
use super::sample_codec::{decode_task, encode_task};
use crate::address::Location;
use crate::arch::Mode;
use crate::wire::{Decoder, Malformed, Wire, wire_struct, wire_with};

/// What a stack is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum StackKind {
    /// A task has started or been resumed on the stack.
    Task,
    /// A trap's handler has moved to the stack.
    Interrupts,
    /// Any other stack, such as the one that boots.
    #[default]
    Other,
}

/// One stack at its deepest moment so far. A later record with the same id replaces this one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StackUse {
    pub id: u64,
    pub kind: StackKind,
    pub task: Option<Task>,
    /// The vCPU and the mode of the deepest moment.
    pub cpu: Option<u32>,
    pub mode: Mode,
    /// The address that the stack grows down from.
    pub top: u64,
    /// The lowest address that the stack may use, if the kernel's own data says so.
    pub floor: Option<u64>,
    /// The deepest moment, which has at least one frame.
    pub frames: StackFrames,
    /// The deepest moment at which no trap had interrupted the code on this stack. It may have no frames.
    pub own_frames: StackFrames,
    /// The moment at which such traps took the most room. The first frame, if any, is the interrupted one.
    pub handler_frames: StackFrames,
}

/// Each frame's instruction and stack pointer, outermost first.
pub type StackFrames = Vec<(Location, u64)>;

impl StackUse {
    /// A moment with more frames than this lacks some after its first, which has their bytes too.
    pub const MOST_FRAMES: usize = 256;

    pub fn moments(&self) -> [&StackFrames; 3] {
        [&self.frames, &self.own_frames, &self.handler_frames]
    }

    pub fn chunk(&self) -> Chunk {
        Chunk::encode(chunk::STACK_USE, |out| {
            out.unsigned(self.id);
            out.unsigned(self.kind as u8);
            encode_task(out, self.task.as_ref());
            self.cpu.put(out);
            out.unsigned(self.mode as u8);
            out.unsigned(self.top);
            self.floor.put(out);
            for frames in self.moments() {
                let mut last = self.top;
                out.list(frames, |out, (location, sp)| {
                    location.put(out);
                    out.delta(&mut last, *sp);
                });
            }
        })
    }

    pub(super) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        let id = input.unsigned()?;
        let kind = input.one_of(&[StackKind::Task, StackKind::Interrupts, StackKind::Other])?;
        let (task, cpu, mode) =
            (decode_task(input)?, Option::get(input)?, input.one_of(&Mode::ALL)?);
        let (top, floor) = (input.unsigned()?, Option::get(input)?);
        let mut moment = || {
            let mut last = top;
            let frames =
                input.list(|input| Ok((Location::get(input)?, input.delta(&mut last)?)))?;
            let descends = frames.first().is_none_or(|it| it.1 <= top)
                && frames.is_sorted_by(|a, b| a.1 >= b.1);
            descends.then_some(frames).ok_or(Malformed)
        };
        let (frames, own_frames, handler_frames) = (moment()?, moment()?, moment()?);
        let stack =
            Self { id, kind, task, cpu, mode, top, floor, frames, own_frames, handler_frames };
        Some(stack).filter(|it| !it.frames.is_empty()).ok_or(Malformed)
    }
}

/// A number of blocks and their bytes, or a change of those.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Blocks {
    pub count: i64,
    pub bytes: i64,
}

impl std::ops::AddAssign for Blocks {
    fn add_assign(&mut self, other: Self) {
        (self.count, self.bytes) =
            (self.count.saturating_add(other.count), self.bytes.saturating_add(other.bytes));
    }
}

/// How the live blocks that one call path allocated in one stretch have changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HeapChange {
    /// The path of the allocator.
    pub path: PathId,
    pub allocated_in: u64,
    /// The change from the start of the record's stretch to its fullest moment, and to its end.
    pub at_peak: Blocks,
    pub at_end: Blocks,
}

/// The changes of the heap in one *stretch* of the run. Stretches are numbered in their order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HeapChanges {
    pub stretch: u64,
    pub changes: Vec<HeapChange>,
    /// Whether the stretch has another record. Only its last record has the next fields.
    pub has_more: bool,
    pub allocations: u64,
    /// For each path, how many of its blocks were handed out again although no release was seen.
    pub unreleased: Vec<(PathId, u64)>,
    /// Whether an allocator that the user named has so far been called, and has always returned 0.
    pub has_barren_allocator: bool,
    pub until: Option<SplitPoint>,
}

wire_with!(i64: |&number, out| out.signed(number), |input| input.signed());
wire_struct! { Blocks { count, bytes } }
wire_struct! { HeapChange { path, allocated_in, at_peak, at_end } }

impl HeapChanges {
    pub fn chunk(&self) -> Chunk {
        Chunk::encode(chunk::HEAP_CHANGES, |out| {
            out.unsigned(self.stretch);
            self.changes.put(out);
            out.unsigned(self.has_more);
            out.unsigned(self.allocations);
            self.unreleased.put(out);
            out.unsigned(self.has_barren_allocator);
            encode_until(out, self.until);
        })
    }

    pub(super) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        Ok(Self {
            stretch: input.unsigned()?,
            changes: Vec::get(input)?,
            has_more: input.flag()?,
            allocations: input.unsigned()?,
            unreleased: Vec::get(input)?,
            has_barren_allocator: input.flag()?,
            until: decode_until(input)?,
        })
    }
}
