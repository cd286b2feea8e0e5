//! Helpers for threads and for the state that they share.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

/// Locks the mutex even if it is poisoned. A panic is counted where it is caught, and is no reason
/// to stop sampling.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps a value until QEMU exits, so that callbacks in translated code can point to it.
pub fn forever<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// Call this from a vCPU's thread, so that the new thread inherits QEMU's blocked signals.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    thread::Builder::new().name(name.into()).spawn(work).expect("the host allows one more thread");
}
