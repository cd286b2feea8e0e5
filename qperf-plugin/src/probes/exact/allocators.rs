//! Reads an allocator's arguments as it is entered and its result as it returns, for `--memory`.

use std::sync::Mutex;

use qperf_format::arch::{Arch, Mode};
use qperf_format::memory::{Allocator, Array, Factor, Released};
use qperf_format::recording::Task;

use super::heap::{Heap, Request};
use super::shadow_stack::{Frame, ShadowStack};
use super::target::Here;
use crate::guest::Machine;
use crate::sync::lock;

/// An array of blocks that claims to be longer than this is not one.
const LONGEST_ARRAY: u64 = 1 << 16;
/// A size above this is an error that the allocator will refuse.
const LARGEST_BLOCK: u64 = 1 << 48;

/// Called as the shadow stack enters an allocator.
pub fn enter(
    heap: &Mutex<Heap>,
    allocator: &Allocator,
    here: &Here,
    stack: &mut ShadowStack,
) -> Option<()> {
    let (arch, path) = (here.samplers.guest.arch, stack.position?.path);
    let own_frames = stack.frames.iter().rev().take_while(|it| !matches!(it, Frame::Trap(_)));
    // An allocator that another has called counts as a part of that one. What it releases is still gone.
    let is_counted = !allocator.size.is_empty()
        && !own_frames.into_iter().any(|it| matches!(it, Frame::Allocation(_)));
    let task = stack.task.as_ref().and_then(|task| Task::id(task.as_ref()?));
    let request = here.read(|machine| {
        let root = (here.place.mode == Mode::User).then(|| machine.address_space(arch)).flatten();
        let (space, mut heap, mut resized) = (root.map(|root| (root, task)), lock(heap), None);
        let argument = |it| machine.argument_at(arch, it);
        let array = |it: Array| argument(it.start).zip(argument(it.length));
        match allocator.releases {
            Some(Released::One(block)) => {
                let address = (space, argument(block)?);
                resized = heap.take(address).map(|block| (address, block));
            }
            Some(Released::Many(blocks)) => {
                for address in pointers(arch, machine, array(blocks)?) {
                    heap.take((space, address)).into_iter().for_each(|block| heap.release(block));
                }
            }
            None => {}
        }
        if !is_counted {
            resized.into_iter().for_each(|(_, block)| heap.release(block));
            return None;
        }
        let bytes = allocator.size.iter().try_fold(1_u64, |product, &factor| {
            Some(product.saturating_mul(match factor {
                Factor::Number(number) => number,
                Factor::Argument(it) => argument(it)?,
                Factor::Field(it, offset) => {
                    machine.number(arch, argument(it)?.wrapping_add(offset), 4)?
                }
            }))
        });
        Some(Request {
            named: allocator.is_named.then_some(allocator.entry),
            path,
            space,
            bytes: bytes.unwrap_or(0),
            array: allocator.fills.and_then(array),
            resized,
        })
    })?;
    stack.frames.push(Frame::Allocation(request.into()));
    Some(())
}

/// Called as an allocator has returned.
pub fn leave(
    heap: &Mutex<Heap>,
    Request { named, path, space, bytes, array, resized }: Request,
    here: &Here,
) {
    let arch = here.samplers.guest.arch;
    here.read(|machine| {
        let (result, mut heap) = (machine.general(arch, arch.result).unwrap_or(0), lock(heap));
        if let Some(entry) = named {
            *heap.has_served.entry(entry).or_default() |= result != 0;
        }
        match resized {
            Some((address, block)) if result == 0 && bytes > 0 => heap.put_back(address, block),
            Some((_, block)) => heap.release(block),
            None => {}
        }
        if result == 0 || !(1..LARGEST_BLOCK).contains(&bytes) {
            return;
        }
        match array {
            Some(array) => pointers(arch, machine, array)
                .for_each(|it| heap.allocate((space, it), path, bytes)),
            None => heap.allocate((space, result), path, bytes),
        }
    });
}

fn pointers(
    arch: &Arch,
    machine: &impl Machine,
    (start, length): (u64, u64),
) -> impl Iterator<Item = u64> {
    let slots = (0..length.min(LONGEST_ARRAY))
        .map(move |index| start.wrapping_add(index * u64::from(arch.word)));
    slots.filter_map(|slot| machine.word(arch, slot)).filter(|&it| it != 0)
}
