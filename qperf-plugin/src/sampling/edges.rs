//! Decides when to check whether another vCPU has taken over a shared host thread.
//!
//! QEMU does not report that, and a check at every block would be slow. But the next vCPU resumes
//! in other code, so the change looks like a new edge of the control flow graph: a pair of blocks
//! that no single vCPU has run in a row. The check is therefore made on each edge that is not yet
//! known.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use crate::guest::{Guest, Origin};
use crate::hash::GOLDEN_RATIO;

const SLOT_BITS: u32 = 16;
/// A change of vCPU on a known edge is still noticed within this many blocks.
const MOST_UNCHECKED_BLOCKS: u32 = 32;

/// Only the shared thread uses this, so plain loads and stores are enough.
pub struct KnownEdges {
    last_block: AtomicU64,
    unchecked_blocks: AtomicU32,
    /// The hash of each known edge, in the slot that the hash's top bits select.
    known: Box<[AtomicU64]>,
}

/// The block at which an edge ends.
#[derive(Clone, Copy)]
pub struct EdgeTarget {
    hash: u64,
    /// A woken vCPU starts at a trap vector, so an edge to a vector never counts as known.
    is_vector: bool,
}

impl EdgeTarget {
    pub fn of(block: &Origin) -> Self {
        let hash = block.address.0.wrapping_mul(GOLDEN_RATIO);
        Self { hash, is_vector: block.vector().is_some() }
    }
}

impl KnownEdges {
    /// `None` where each vCPU has a thread of its own.
    pub fn new(guest: &Guest) -> Option<Self> {
        guest.vcpus.share_a_thread().then(|| Self {
            last_block: 0.into(),
            unchecked_blocks: 0.into(),
            known: (0..1 << SLOT_BITS).map(|_| 0.into()).collect(),
        })
    }

    /// Called before each block runs. Calls `has_vcpu_changed` if a check is due.
    #[inline]
    pub fn follow(&self, to: EdgeTarget, has_vcpu_changed: impl FnOnce() -> bool) {
        let Self { last_block, unchecked_blocks, known } = self;
        let edge = last_block.load(Relaxed).rotate_left(7) ^ to.hash;
        last_block.store(to.hash, Relaxed);
        let slot = &known[(edge >> (64 - SLOT_BITS)) as usize];
        let unchecked = unchecked_blocks.load(Relaxed);
        if slot.load(Relaxed) == edge && unchecked < MOST_UNCHECKED_BLOCKS {
            return unchecked_blocks.store(unchecked + 1, Relaxed);
        }
        unchecked_blocks.store(0, Relaxed);
        if !has_vcpu_changed() && !to.is_vector {
            slot.store(edge, Relaxed);
        }
    }

    /// Forces a check at the next block, as after a halt.
    pub fn check_next(&self) {
        self.unchecked_blocks.store(MOST_UNCHECKED_BLOCKS, Relaxed);
    }
}
