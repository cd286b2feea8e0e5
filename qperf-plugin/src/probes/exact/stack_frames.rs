//! Reads from a shadow stack which frames lie in one of the guest's stacks, for `--memory`.

use std::ops::RangeInclusive;

use qperf_format::address::Location;
use qperf_format::arch::Mode;
use qperf_format::recording::{StackFrames, StackUse};

use super::shadow_stack::Frame;

const MOST_FRAMES: usize = StackUse::MOST_FRAMES;

/// Deep recursion sets a record at every level, so looking at all its frames would take quadratic time.
fn innermost(frames: &[Frame]) -> impl Iterator<Item = &Frame> {
    frames.iter().rev().take(4 * MOST_FRAMES)
}

/// The stack pointer at the outermost trap that has interrupted code in this memory.
pub fn interrupted_within(frames: &[Frame], memory: RangeInclusive<u64>) -> Option<u64> {
    let traps = innermost(frames).filter(|it| matches!(it, Frame::Trap(_)));
    traps.filter_map(|it| it.site_and_sp()?.1).filter(|sp| memory.contains(sp)).last()
}

/// Whether code that began on another stack has moved to this memory, as a switch of tasks does before the
/// shadow stack follows it.
pub fn is_passing_through(frames: &[Frame], memory: RangeInclusive<u64>) -> bool {
    matches!(frames.last(), Some(Frame::Load { before, .. }) if !memory.contains(&before.0))
        || innermost(frames).any(|frame| match frame {
            Frame::Trap(trap) if trap.position.place.mode != Mode::User => {
                trap.sp.is_some_and(|sp| !memory.contains(&sp.0))
            }
            _ => false,
        })
}

/// The leaf and the frames that are between it and `top`. There is one more than [`MOST_FRAMES`] if there
/// are too many, and the first then has the place of the outermost.
pub fn frames_between(frames: &[Frame], leaf: (Location, u64), top: u64) -> StackFrames {
    let (mut found, mut hidden) = (vec![leaf], Vec::new());
    for (location, sp) in innermost(frames).filter_map(Frame::site_and_sp) {
        match sp {
            // 32-bit Arm hides an interrupted frame's pointer, so its bytes count for the handler.
            None => hidden.push(location),
            Some(sp) if (found[found.len() - 1].1..=top).contains(&sp) => {
                found.extend(hidden.drain(..).chain([location]).map(|it| (it, sp)));
            }
            Some(_) => hidden.clear(),
        }
        if found.len() > MOST_FRAMES {
            let mut all = frames.iter().filter_map(Frame::site_and_sp);
            let root = all.find(|it| it.1.is_some_and(|sp| (leaf.1..=top).contains(&sp)));
            found.last_mut().zip(root).into_iter().for_each(|(last, root)| last.0 = root.0);
            break;
        }
    }
    // A handler that has pushed nothing yet is not on the interrupted stack.
    if matches!(frames.last(), Some(Frame::Trap(trap)) if trap.sp.is_some_and(|it| it.0 == leaf.1))
    {
        found.remove(0);
    }
    found.reverse();
    found
}
