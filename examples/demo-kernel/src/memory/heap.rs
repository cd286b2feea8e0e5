//! The global allocator.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{self, NonNull};

use talc::{ErrOnOom, Span, Talc};

use crate::lock::Lock;

#[global_allocator]
static HEAP: Heap = Heap(Lock::new(State::empty()));

struct Heap(Lock<State>);

struct State {
    allocator: Talc<ErrOnOom>,
    allocations: u64,
}

impl State {
    const fn empty() -> State {
        State { allocator: Talc::new(ErrOnOom), allocations: 0 }
    }
}

/// # Safety
///
/// The range must be writable memory that nothing else uses.
pub unsafe fn init(start: *mut u8, size: usize) {
    let memory = Span::from_base_size(start, size);
    // SAFETY: the caller hands the memory over.
    let claimed = HEAP.0.with(|heap| unsafe { heap.allocator.claim(memory) });
    claimed.expect("the heap is too small");
}

/// Makes every later allocation fail, and returns how many there were.
pub fn retire() -> u64 {
    let allocations = HEAP.0.with(|heap| core::mem::replace(heap, State::empty()).allocations);
    qperf_guest_hooks::count("allocations", allocations as usize);
    allocations
}

// SAFETY: talc keeps the allocator's contract, and the lock gives it one caller at a time.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.with(|heap| {
            heap.allocations += 1;
            // SAFETY: the caller promises a size above zero.
            unsafe { heap.allocator.malloc(layout) }.map_or(ptr::null_mut(), NonNull::as_ptr)
        })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller promises a block that `alloc` returned for this layout.
        self.0.with(|heap| unsafe { heap.allocator.free(NonNull::new_unchecked(block), layout) });
    }
}
