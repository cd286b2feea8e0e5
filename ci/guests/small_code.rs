//! `small_code.c` in Rust: functions with much code in common, each with one caller.

#![no_std]

use core::arch::asm;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed, compiler_fence};

static SINK: AtomicU32 = AtomicU32::new(0);

#[inline(always)]
fn step(change: impl FnOnce(u32) -> u32) -> u32 {
    compiler_fence(core::sync::atomic::Ordering::SeqCst);
    let value = change(SINK.load(Relaxed));
    SINK.store(value, Relaxed);
    value
}

#[inline(always)]
fn mix(x: u32) {
    step(|_| x.wrapping_mul(3));
    step(|it| it ^ 0x55);
    step(|it| it.wrapping_add(77));
    step(|it| it.wrapping_mul(5));
    step(|it| it >> 1);
}

/// Defines a function, and the leaf that it calls twice.
macro_rules! with_leaf {
    ($name:ident, $leaf:ident, $join:ident, $number:literal) => {
        #[unsafe(no_mangle)]
        #[inline(never)]
        fn $leaf(x: u32) -> u32 {
            step(|it| it.wrapping_add(x) ^ $number)
        }

        #[unsafe(no_mangle)]
        #[inline(never)]
        fn $name(x: u32, y: u32) -> u32 {
            mix(x);
            $leaf(x).$join($leaf(y)) ^ x
        }
    };
}

with_leaf!(run_one, run_one_leaf, wrapping_add, 1);
with_leaf!(run_two, run_two_leaf, wrapping_mul, 2);
with_leaf!(run_three, run_three_leaf, wrapping_sub, 3);
with_leaf!(run_four, run_four_leaf, rotate_left, 4);
with_leaf!(run_five, run_five_leaf, rotate_right, 5);

#[unsafe(no_mangle)]
#[inline(never)]
fn run_bare(x: u32) -> u32 {
    mix(x);
    x ^ 9
}

#[unsafe(no_mangle)]
#[inline(never)]
fn run() {
    for round in 0..12_000 {
        let first = run_one(round, 1) ^ run_two(round, 2) ^ run_three(round, 3);
        let second = run_four(round, first) ^ run_five(round, first) ^ run_bare(round);
        step(|_| second);
    }
}

#[unsafe(no_mangle)]
extern "C" fn guest_main() {
    qperf_guest_hooks::workload_start();
    run();
    qperf_guest_hooks::workload_stop();
    // SAFETY: the assembly is empty. It keeps the last call from becoming a jump.
    unsafe { asm!("", options(nostack)) };
}
