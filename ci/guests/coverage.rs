//! A generic function, a closure and a function that never run, and code from Rust's library.

#![no_std]

use core::hint::black_box;

#[inline(never)]
fn generic<T: Copy>(value: T) -> T {
    black_box(value)
}

#[inline(never)]
fn never_called() {
    black_box(11);
}

#[inline(never)]
fn with_closure(value: usize) {
    let unused = || {
        black_box(21);
    };
    if value > 1000 {
        unused();
        never_called();
    }
    black_box(22);
}

#[unsafe(no_mangle)]
extern "C" fn guest_main() {
    for round in 0..black_box(5_usize) {
        generic(round);
        generic(round as u8);
        with_closure(round);
    }
}
