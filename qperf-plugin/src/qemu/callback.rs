//! Lets translated code call Rust. A callback is kept alive for as long as that code can run, and a
//! panic in a callback never unwinds into QEMU.

use std::any::Any;
use std::ffi::c_uint;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::access::MemoryAccess;
use super::api::Opaque;
use super::vcpu::Vcpu;
use crate::sync::lock;

/// Runs when the guest reaches an instruction. A closure `|vcpu: &Vcpu| ...` is a callback.
pub trait Callback: Send + Sync + 'static {
    fn run(&self, vcpu: &Vcpu);
}

impl<F: Fn(&Vcpu) + Send + Sync + 'static> Callback for F {
    #[inline(always)]
    fn run(&self, vcpu: &Vcpu) {
        self(vcpu);
    }
}

/// Runs after each load or store of an instruction.
pub trait AccessCallback: Send + Sync + 'static {
    fn run(&self, vcpu: &Vcpu, access: &MemoryAccess);
}

impl<F: Fn(&Vcpu, &MemoryAccess) + Send + Sync + 'static> AccessCallback for F {
    #[inline(always)]
    fn run(&self, vcpu: &Vcpu, access: &MemoryAccess) {
        self(vcpu, access);
    }
}

/// QEMU never frees a callback's data, so this list owns the callbacks until QEMU drops its blocks.
static CALLBACKS: Mutex<Vec<Arc<dyn Any + Send + Sync>>> = Mutex::new(Vec::new());
static PANICS: AtomicU64 = AtomicU64::new(0);

/// Keeps the callback alive, and returns the pointer for QEMU to pass to `run` or `run_on_access`.
pub(super) fn retain(callback: impl Any + Send + Sync) -> Opaque {
    let callback = Arc::new(callback);
    let pointer = Arc::as_ptr(&callback);
    lock(&CALLBACKS).push(callback);
    pointer.cast_mut().cast()
}

/// # Safety
/// No block translated so far may run again.
pub(super) unsafe fn free_callbacks() {
    lock(&CALLBACKS).clear();
}

pub(super) extern "C" fn run<C: Callback>(index: c_uint, callback: Opaque) {
    // SAFETY: `retain` made this pointer from a `C`, which lives as long as the running block.
    let callback = unsafe { &*callback.cast::<C>() };
    guarded(|| callback.run(&Vcpu::current(index)));
}

pub(super) extern "C" fn run_on_access<C: AccessCallback>(
    index: c_uint,
    info: u32,
    address: u64,
    callback: Opaque,
) {
    // SAFETY: as in `run`.
    let callback = unsafe { &*callback.cast::<C>() };
    guarded(|| callback.run(&Vcpu::current(index), &MemoryAccess { info, address }));
}

#[inline(always)]
pub(super) fn guarded(callback: impl FnOnce()) {
    if catch_unwind(AssertUnwindSafe(callback)).is_err() {
        PANICS.fetch_add(1, Relaxed);
    }
}

/// How many callbacks ended in a panic.
pub fn panicked_callbacks() -> u64 {
    PANICS.load(Relaxed)
}
