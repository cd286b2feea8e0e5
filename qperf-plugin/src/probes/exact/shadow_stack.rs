//! The shadow stack: the calls and traps that one task has not returned from, as the plugin saw them.

use qperf_format::address::Location;
use qperf_format::arch::Mode;
use qperf_format::recording::{PathId, Task, Transfer};

use super::contexts::ContextId;
use super::counters::{CounterId, NO_COUNTER};
use super::heap::Request;
use super::segments::{Exit, Place, Segment};
use crate::guest::ALIAS_ALIGNMENT;

/// A stack with more frames than this holds calls that never return.
pub const MOST_FRAMES: usize = 1 << 18;

/// Where a task is between two segments.
#[derive(Clone, Copy)]
pub struct Position {
    pub path: PathId,
    /// The instruction that ran last, or else the one that is to run next.
    pub place: Place,
    /// The segment that has run to its end, until it is known where its last instruction led.
    pub pending: Option<&'static Segment>,
    /// Set until a function that was entered has started.
    pub entered_by: Option<PathId>,
}

#[derive(Clone, Copy)]
pub struct Call {
    /// The caller's path, and the segment that ends in the call.
    pub path: PathId,
    pub segment: &'static Segment,
    /// That segment's counter, which links to what follows the return. This is only a cache.
    pub counter: CounterId,
    /// The stack pointer at the call, which only `--memory` reads.
    pub sp: u64,
}

impl Call {
    pub fn returns_to(&self, place: &Place) -> bool {
        match self.segment.end {
            // Code in no module may run at many addresses, so any return into such code fits.
            Location::Unknown(_) => place.function.is_none(),
            end => end == place.location,
        }
    }
}

/// A stack pointer. For a user program it comes with the address space, as others use the same value.
pub type StackPointer = (u64, Option<u64>);

#[derive(Clone, Copy)]
pub struct Trap {
    /// Where the interrupted code is to go on, and its registers as far as they are known.
    pub position: Position,
    pub sp: Option<StackPointer>,
    pub pc: Option<u64>,
    /// Set if the code had just loaded the stack pointer, and the trap hides the new value.
    pub sp_before_load: Option<StackPointer>,
}

impl Trap {
    /// Whether the interrupted code can go on at `place`.
    pub fn may_resume_at(&self, place: &Place) -> bool {
        let Position { place: last, pending, .. } = self.position;
        place.function == last.function
            || pending.is_some_and(|it| it.shape.exit != Exit::Plain || it.end == place.location)
    }

    /// Whether `place` starts a function that the interrupted code was not about to enter.
    pub fn is_redirected_to(&self, place: &Place) -> bool {
        let Position { place: last, pending, .. } = self.position;
        let is_elsewhere =
            |pc: u64| !pc.wrapping_sub(place.location.bits()).is_multiple_of(ALIAS_ALIGNMENT);
        place.starts_function()
            && place.function != last.function
            && self.pc.is_some_and(is_elsewhere)
            && pending.is_none_or(|it| it.end != place.location && it.shape.exit == Exit::Plain)
    }
}

#[derive(Clone)]
pub enum Frame {
    Call(Call),
    Trap(Box<Trap>),
    /// The running function has loaded the stack pointer, and so may be switching tasks.
    Load {
        before: StackPointer,
        after: StackPointer,
    },
    /// The running function may give its task another name.
    Rename,
    /// The running function is an allocator.
    Allocation(Box<Request>),
}

impl Frame {
    /// For a call or a trap, where it happened and the stack pointer there, if that is known.
    pub fn site_and_sp(&self) -> Option<(Location, Option<u64>)> {
        match self {
            Self::Call(call) => Some((call.segment.call_site().location, Some(call.sp))),
            Self::Trap(trap) => Some((trap.position.place.location, trap.sp.map(|it| it.0))),
            Self::Load { .. } | Self::Rename | Self::Allocation(_) => None,
        }
    }
}

#[derive(Clone, Default)]
pub struct ShadowStack {
    pub frames: Vec<Frame>,
    /// `None` until the stack is first walked.
    pub position: Option<Position>,
    /// `None` until the stack's task is first looked for.
    pub task: Option<Option<Task>>,
    /// Numbers the stack, once a timed run has needed that.
    pub serial: Option<u64>,
    /// The context and the epoch of the counters in `frames`.
    counters_of: (ContextId, u32),
}

impl ShadowStack {
    /// The place of each call and of each interrupted instruction, innermost first.
    pub fn callers(&self) -> impl Iterator<Item = (Place, Transfer)> {
        callers(&self.frames)
    }

    /// The innermost call or trap, with its index.
    pub fn top(&self) -> Option<(usize, &Frame)> {
        self.frames
            .iter()
            .enumerate()
            .rfind(|(_, it)| matches!(it, Frame::Call(_) | Frame::Trap(_)))
    }

    /// Whether the innermost call or trap is a call that returns to this place.
    pub fn returns_to(&self, place: &Place) -> bool {
        matches!(self.top(), Some((_, Frame::Call(call))) if call.returns_to(place))
    }

    /// The stack pointer that was first replaced after the frame with this index, if any was.
    pub fn load_above(&self, index: usize) -> Option<StackPointer> {
        self.frames[index..].iter().find_map(|frame| match frame {
            Frame::Load { before, .. } => Some(*before),
            _ => None,
        })
    }

    /// Whether the stack holds a trap from user mode.
    pub fn serves_a_program(&self) -> bool {
        self.traps().any(|(_, trap)| trap.position.place.mode == Mode::User)
    }

    /// The calls with their indexes, innermost first.
    pub fn calls(&self) -> impl Iterator<Item = (usize, Call)> {
        let call = |(index, frame): (usize, &Frame)| match frame {
            Frame::Call(call) => Some((index, *call)),
            _ => None,
        };
        self.frames.iter().enumerate().rev().filter_map(call)
    }

    /// The traps with their indexes, innermost first.
    pub fn traps(&self) -> impl Iterator<Item = (usize, Trap)> {
        let trap = |(index, frame): (usize, &Frame)| match frame {
            Frame::Trap(trap) => Some((index, **trap)),
            _ => None,
        };
        self.frames.iter().enumerate().rev().filter_map(trap)
    }

    /// Drops the cached counters unless they are of this context and epoch, and says whether it did.
    pub fn move_to(&mut self, context: ContextId, epoch: u32) -> bool {
        let has_moved =
            std::mem::replace(&mut self.counters_of, (context, epoch)) != (context, epoch);
        for frame in if has_moved { &mut self.frames[..] } else { &mut [] } {
            if let Frame::Call(call) = frame {
                call.counter = NO_COUNTER;
            }
        }
        has_moved
    }
}

/// As [`ShadowStack::callers`], for the outer part of a stack.
pub fn callers(frames: &[Frame]) -> impl Iterator<Item = (Place, Transfer)> {
    frames.iter().rev().filter_map(|frame| match frame {
        Frame::Call(call) => Some((call.segment.call_site(), Transfer::Call)),
        Frame::Trap(trap) => Some((trap.position.place, Transfer::Trap)),
        Frame::Load { .. } | Frame::Rename | Frame::Allocation(_) => None,
    })
}
