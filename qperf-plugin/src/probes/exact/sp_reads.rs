//! Chooses the instructions of a block before which `--memory` reads the stack pointer: after a run of
//! pushes, after every other change but a pop, and at each call, which gives the caller's frame its size.

use qperf_format::address::Location;
use qperf_format::arch::{ArchId, StackMove};

use super::segments::{Place, has_frame_pointer};
use crate::guest::Locator;
use crate::probes::probe::Translation;

/// `alloca` copies the stack pointer at most this many bytes before it loads the result.
const LONGEST_ALLOCATION: usize = 64;

/// What may have moved the stack pointer since it was last read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// Only pops, if anything.
    Popped,
    Pushed,
    Adjusted,
    Loaded,
    /// A function with a frame pointer has computed the stack pointer from itself.
    Allocated,
}

/// The read before each instruction, if any, and then the one that the next block owes.
pub fn reads(locator: &Locator, translation: &Translation) -> Vec<Option<Cause>> {
    let Translation { arch, block, .. } = translation;
    let (mut all, mut owed, mut follows_load) = (Vec::new(), None, false);
    for index in 0..block.len() {
        let (is_call, is_trap_return, change) = block.instruction(index).with_bytes(|it| {
            (arch.is_call(it), arch.is_trap_return(it), (arch.control.stack_move)(it))
        });
        let change = change.filter(|_| !is_call && !is_trap_return);
        // A device access may end the block early, and a later read would then never happen.
        let goes_on = |it: &[u8]| !arch.may_reach_device(it) || arch.control.saves_to_stack(it);
        let can_wait = owed == Some(Cause::Pushed)
            && index + 1 < block.len()
            && change.map_or_else(
                || block.instruction(index).with_bytes(goes_on),
                |it| it == StackMove::Push,
            );
        let read = owed.take_if(|_| !can_wait);
        all.push(
            read.or(is_call.then_some(Cause::Pushed)).or(is_trap_return.then_some(Cause::Popped)),
        );
        owed = match change.map(|it| cause(locator, translation, index, it)) {
            // Code that sets a stack up may add to the pointer to reach the top.
            Some(Cause::Popped) => follows_load.then_some(Cause::Adjusted),
            cause => cause.or(owed),
        };
        follows_load |= owed == Some(Cause::Loaded);
    }
    // A return that also pops, as on x86, leaves nothing to read.
    let is_return = block.last().with_bytes(|it| arch.is_return(it));
    all.push(owed.filter(|&it| !is_return || it == Cause::Loaded));
    all
}

fn cause(locator: &Locator, translation: &Translation, index: usize, change: StackMove) -> Cause {
    let Translation { arch, block, origin, .. } = translation;
    let location = origin.location(index);
    let before = match location {
        Location::Known(code) => {
            let (map, address) = (locator.map(code.module), code.address.0);
            let own = LONGEST_ALLOCATION.min((address - map.function_at(address).start) as usize);
            let before = map.code_before(address);
            before[before.len().saturating_sub(own)..].to_vec()
        }
        Location::Unknown(_) => {
            (0..index).flat_map(|it| block.instruction(it).with_bytes(<[u8]>::to_vec)).collect()
        }
    };
    let next = location.plus(block.instruction(index).size() as u64);
    let allocates = || {
        let step = match arch.id {
            ArchId::X86_64 | ArchId::I386 => 1,
            ArchId::Riscv64 | ArchId::Riscv32 | ArchId::CortexM | ArchId::Arm => 2,
            ArchId::Aarch64 | ArchId::Loongarch64 => 4,
        };
        let mut starts = (0..=before.len()).rev().step_by(step).skip(1);
        starts.any(|start| arch.control.copies_sp(&before[start..]))
            && (next.module().is_none() || has_frame_pointer(locator, arch, next))
    };
    match change {
        StackMove::Push | StackMove::Pop if arch.control.ends_in_upper_sp_load(&before) => {
            Cause::Loaded
        }
        StackMove::Push => Cause::Pushed,
        StackMove::Pop => Cause::Popped,
        StackMove::Adjust if has_frame_pointer(locator, arch, next) => Cause::Allocated,
        StackMove::Adjust => Cause::Adjusted,
        StackMove::Load if allocates() => Cause::Allocated,
        StackMove::Load => Cause::Loaded,
    }
}

/// How many registers an instruction stores.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Save {
    One,
    Several,
}

/// `Some` if this Thumb instruction may store a task's registers below the process stack pointer, as a
/// Cortex-M's handler does to switch tasks. No push shows that use of the task's stack.
pub fn task_save(locator: &Locator, place: &Place, instruction: &[u8]) -> Option<Save> {
    let save = match *instruction {
        [_, 0xc0..0xc8] => Save::Several,
        [low, 0xe8 | 0xe9 | 0xec | 0xed, ..] if low & 0x5f != 0x0d && low & 0x10 == 0 => {
            Save::Several
        }
        [_, 0x60..0x68] | [0x40..0x4d | 0xc0..0xcd, 0xf8, ..] => Save::One,
        _ => return None,
    };
    let function = place.function?;
    let before = locator.map(function.module).code_before(place.location.bits());
    let own = &before
        [before.len().saturating_sub((place.location.bits() - function.address.0) as usize)..];
    own.windows(4).step_by(2).any(|it| matches!(it, [0xef, 0xf3, 0x09, 0x80..0x90])).then_some(save)
}
