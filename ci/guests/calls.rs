//! `calls.c` in Rust: each function has one caller, whose name its own extends.

#![no_std]

use core::arch::asm;
use core::mem::MaybeUninit;

/// Keeps a call from becoming a jump, and a value from being worked out in advance.
macro_rules! opaque {
    ($value:expr) => {{
        let mut value = $value;
        // SAFETY: the assembly is empty.
        unsafe { asm!("/* {} */", inout(reg) value, options(nostack)) };
        value
    }};
}

macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {
        $(
            #[unsafe(no_mangle)]
            #[inline(never)]
            fn $name($($argument: $type),*) -> usize $body
        )*
    };
}

macro_rules! spin {
    ($rounds:expr) => {
        let mut rounds: usize = opaque!($rounds as usize);
        while rounds > 0 {
            rounds = opaque!(rounds - 1);
        }
    };
}

functions! {
    fn run_framed_leaf(value: usize) { value * 3 + 1 }
    fn run_framed(value: usize) { opaque!(run_framed_leaf(value)) }

    fn run_loops_leaf(value: usize) { value ^ (value >> 3) }
    fn run_loops(value: usize) {
        let value = opaque!(run_loops_leaf(value));
        spin!(4);
        value
    }

    fn run_early_leaf(value: usize) { value + 7 }
    fn run_early(value: usize, round: usize) {
        if round & 1 == 0 {
            spin!(2);
            return value;
        }
        opaque!(value + run_early_leaf(value))
    }

    fn run_large_leaf(address: usize) { address >> 4 }
    fn run_large(value: usize) {
        let bytes = MaybeUninit::<[u8; 3000]>::uninit();
        value + run_large_leaf(opaque!(&raw const bytes) as usize)
    }

    fn run_table_leaf(value: usize) { value - 5 }
    fn run_table(value: usize, round: usize) {
        let other = run_table_leaf(value);
        opaque!(match round & 7 {
            0 => other + 11,
            1 => other ^ value,
            2 => run_table_leaf(other),
            3 => other << 1,
            4 => other | round,
            5 => other - round,
            _ => other,
        })
    }

    fn run_pointer_leaf(value: usize) { !value }
    fn run_pointer(value: usize) {
        let callee = opaque!(run_pointer_leaf as fn(usize) -> usize);
        callee(value) + callee(value + 1)
    }

    fn run() {
        let (mut value, mut round) = (1, 0);
        while round < 20_000 {
            value = run_early(run_loops(run_framed(value)), round);
            value = run_pointer(run_table(run_large(value), round));
            round += 1;
        }
        value
    }
}

#[unsafe(no_mangle)]
extern "C" fn guest_main() {
    qperf_guest_hooks::workload_start();
    opaque!(run());
    qperf_guest_hooks::mark("done");
    qperf_guest_hooks::workload_stop();
    opaque!(0_usize);
}
