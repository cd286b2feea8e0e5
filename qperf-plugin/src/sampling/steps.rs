//! Notices when another vCPU takes over a shared thread.
//!
//! QEMU does not say so, and to ask at every block would be slow. But the next vCPU goes on somewhere
//! else. So it is asked after each step from block to block that no single vCPU has been seen to make.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use crate::guest::{Guest, Machine};
use crate::qemu::Block;

const STEP_BITS: u32 = 16;
/// A turn that ends on a known step is noticed within this many blocks.
const MOST_UNCHECKED_BLOCKS: u32 = 32;

/// Only one thread uses it, so nothing needs an atomic update.
pub struct Steps {
    last_block: AtomicU64,
    unchecked_blocks: AtomicU32,
    /// Each step's hash, at its own first bits.
    known: Box<[AtomicU64]>,
}

/// A block as the end of a step.
#[derive(Clone, Copy)]
pub struct Destination {
    hash: u64,
    /// A vector may follow any block, and is where a vCPU that was woken starts.
    is_vector: bool,
}

impl Destination {
    pub fn of(guest: &Guest, block: &Block) -> Self {
        let address = block.instruction(0).address();
        let is_vector = guest.at_translation(block, |machine| {
            guest.entrances.at(address, machine.mode(guest.arch), machine).is_some()
        });
        Self { hash: address.wrapping_mul(0x9e37_79b9_7f4a_7c15), is_vector }
    }
}

impl Steps {
    /// `None` where each vCPU has a thread of its own.
    pub fn new(guest: &Guest) -> Option<Self> {
        guest.vcpus.share_a_thread().then(|| Self {
            last_block: 0.into(),
            unchecked_blocks: 0.into(),
            known: (0..1 << STEP_BITS).map(|_| 0.into()).collect(),
        })
    }

    /// Called before a block runs. If in doubt it asks `has_turn_passed`, which finds the vCPU.
    #[inline]
    pub fn take(&self, to: Destination, has_turn_passed: impl FnOnce() -> bool) {
        let Self { last_block, unchecked_blocks, known } = self;
        let step = last_block.load(Relaxed).rotate_left(7) ^ to.hash;
        last_block.store(to.hash, Relaxed);
        let (slot, unchecked) =
            (&known[(step >> (64 - STEP_BITS)) as usize], unchecked_blocks.load(Relaxed));
        if slot.load(Relaxed) == step && unchecked < MOST_UNCHECKED_BLOCKS {
            return unchecked_blocks.store(unchecked + 1, Relaxed);
        }
        unchecked_blocks.store(0, Relaxed);
        if !has_turn_passed() && !to.is_vector {
            slot.store(step, Relaxed);
        }
    }

    /// Called when the next block is likely another vCPU's.
    pub fn doubt(&self) {
        self.unchecked_blocks.store(MOST_UNCHECKED_BLOCKS, Relaxed);
    }
}
