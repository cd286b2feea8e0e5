//! Physical pages. They come from a pool in `.bss`, so they start out zero.

use core::sync::atomic::{AtomicUsize, Ordering};

use super::HEAP_SIZE;
use crate::arch::{DIRECT_MAP, PAGE_SIZE};

const PAGE_TABLE_FRAMES: usize = 16;

pub type Words = [u64; PAGE_SIZE / 8];

/// Aligned for the largest page size of any architecture.
#[repr(C, align(16384))]
struct Pool([Words; HEAP_SIZE / PAGE_SIZE + PAGE_TABLE_FRAMES]);

static mut POOL: Pool = Pool([[0; _]; _]);
static FRAMES_TAKEN: AtomicUsize = AtomicUsize::new(0);

/// A physical page, seen through the direct map.
pub struct Frame(&'static mut Words);

pub fn allocate() -> Frame {
    let index = FRAMES_TAKEN.fetch_add(1, Ordering::Relaxed);
    // SAFETY: the index is checked and used once, so nothing else refers to this frame.
    Frame(unsafe { &mut POOL.0[index] })
}

impl Frame {
    pub fn into_address(self) -> usize {
        self.0.as_mut_ptr().expose_provenance() - DIRECT_MAP
    }

    /// # Safety
    ///
    /// `address` must come from [`Frame::into_address`], and nothing else may use the frame.
    pub unsafe fn from_address(address: usize) -> Frame {
        // SAFETY: the caller owns the frame, and the direct map covers the pool.
        Frame(unsafe { &mut *((DIRECT_MAP + address) as *mut Words) })
    }

    pub fn words(&mut self) -> &mut Words {
        self.0
    }

    #[inline(never)]
    pub fn clear(&mut self) {
        self.0.fill(0);
    }
}
