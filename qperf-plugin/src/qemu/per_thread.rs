//! Memory for callbacks that run in every block, where a lock would cost more than their work.

use std::alloc::{Layout, alloc_zeroed, handle_alloc_error};
use std::cell::RefCell;
use std::sync::atomic::AtomicU64;

use super::threads::Threads;
use super::vcpu::Vcpu;

/// A value for each thread that runs guest code.
pub struct PerThread<T> {
    values: Box<[Padded<T>]>,
    threads: &'static Threads,
}

#[repr(align(128))]
struct Padded<T>(RefCell<T>);

// SAFETY: `with` reaches a value only from the one thread that runs its vCPUs.
unsafe impl<T: Send> Sync for PerThread<T> {}

impl<T> PerThread<T> {
    pub fn new(values: impl Iterator<Item = T>, threads: &'static Threads) -> Self {
        Self { values: values.map(|value| Padded(value.into())).collect(), threads }
    }

    /// Runs `action` on the value of the running vCPU's thread. `vcpu` must be that of a callback
    /// from translated code.
    #[inline(always)]
    pub fn with<R>(&self, vcpu: &Vcpu, action: impl FnOnce(&mut T) -> R) -> R {
        action(&mut self.values[self.threads.index(vcpu)].0.borrow_mut())
    }
}

/// A table of zeros that is never freed, and takes memory only where it is written.
pub fn zeroed_table<const COLUMNS: usize, const ROWS: usize>()
-> &'static [[AtomicU64; COLUMNS]; ROWS] {
    // An alignment that `calloc` provides keeps the allocator from writing the zeros itself.
    let layout = Layout::new::<[[AtomicU64; COLUMNS]; ROWS]>();
    const { assert!(COLUMNS * ROWS > 0) };
    // SAFETY: the layout is not empty, and zero is a valid `AtomicU64`.
    let table = unsafe { alloc_zeroed(layout).cast::<[[AtomicU64; COLUMNS]; ROWS]>().as_ref() };
    let table = table.unwrap_or_else(|| handle_alloc_error(layout));
    #[cfg(target_os = "linux")]
    ask_for_huge_pages(table);
    table
}

/// Reads all over a large table would otherwise miss the host's TLB. A refusal does no harm.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages<T>(table: &T) {
    const MADV_HUGEPAGE: std::ffi::c_int = 14;
    const HUGE_PAGE: usize = 2 << 20;
    unsafe extern "C" {
        fn madvise(start: usize, length: usize, advice: std::ffi::c_int) -> std::ffi::c_int;
    }
    let start = std::ptr::from_ref(table).addr();
    let (first, end) = (start.next_multiple_of(HUGE_PAGE), start + size_of::<T>());
    // SAFETY: the range is inside the table, and this advice changes none of its bytes.
    unsafe { madvise(first, end.saturating_sub(first) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE) };
}
