//! Physical frames, page tables, and the heap that is made of them.

mod frames;
mod heap;
mod paging;
mod selftest;

use crate::arch::{self, PAGE_SIZE};
use crate::console::log;

/// In the higher half of all four architectures, and clear of their direct maps.
const HEAP_START: usize = 0xffff_ffe0_0000_0000;
const HEAP_SIZE: usize = 16 << 20;

#[inline(never)]
pub fn init() {
    for page in heap_pages() {
        let mut frame = frames::allocate();
        selftest::check(&mut frame);
        frame.clear();
        paging::map(page, frame);
    }
    arch::flush_tlb();
    // SAFETY: the range was just mapped, to frames that nothing else owns.
    unsafe { heap::init(HEAP_START as *mut u8, HEAP_SIZE) };
    log!("{} MiB of heap tested and mapped at {HEAP_START:#x}", HEAP_SIZE >> 20);
}

/// Takes the heap away, and wipes what was in it. Nothing may use it afterwards.
#[inline(never)]
pub fn release() {
    let allocations = heap::retire();
    for page in heap_pages() {
        paging::unmap(page).clear();
    }
    arch::flush_tlb();
    log!("heap wiped after {allocations} allocations");
}

fn heap_pages() -> impl Iterator<Item = usize> {
    (HEAP_START..HEAP_START + HEAP_SIZE).step_by(PAGE_SIZE)
}
