//! The hook functions, which the plugin recognizes by their first bytes. `qperf.h` has them for C.
//!
//! The functions are naked, so nothing precedes the no-op, and the compiler can neither inline them
//! nor move memory accesses across a call. The no-op encodes the hook's number.

#![allow(unsafe_code)]

/// Defines all hooks from one assembly body, in which `{number}` stands for the hook's number.
macro_rules! hooks {
    ($abi:literal: $($line:literal),+) => {
        hooks!(@one 1, $abi qperf_workload_start(), $($line),+);
        hooks!(@one 2, $abi qperf_workload_stop(), $($line),+);
        hooks!(@one 3, $abi qperf_mark_bytes(_name: *const u8, _length: usize), $($line),+);
        hooks!(@one 4, $abi qperf_task_switch_bytes(_id: usize, _name: *const u8, _length: usize), $($line),+);
        hooks!(@one 5, $abi qperf_count_bytes(_name: *const u8, _length: usize, _amount: usize), $($line),+);
        hooks!(@one 6, $abi qperf_bench_start_bytes(_name: *const u8, _length: usize), $($line),+);
        hooks!(@one 7, $abi qperf_bench_stop_bytes(_unit: *const u8, _length: usize, _amount: usize), $($line),+);
    };
    (@one $number:literal, $abi:literal $name:ident $parameters:tt, $($line:literal),+) => {
        // SAFETY: the body changes no register and no memory, and returns.
        #[unsafe(naked)]
        pub extern $abi fn $name $parameters {
            core::arch::naked_asm!(
                ".cfi_startproc",
                $($line,)+
                ".cfi_endproc",
                number = const $number,
            )
        }
    };
}

#[cfg(any(target_arch = "riscv32", target_arch = "riscv64"))]
hooks!("C": "slti x0, x0, 0x710 + {number}", "ret");

#[cfg(target_arch = "aarch64")]
hooks!("C": "movz xzr, #(0x7710 + {number})", "ret");

// A seven-byte `nopl`. The ABI is spelled out because UEFI's "C" passes arguments elsewhere.
#[cfg(target_arch = "x86_64")]
hooks!("sysv64": ".byte 0x0f, 0x1f, 0x80, 0x71, 0x70, 0x66, {number}", "ret");

#[cfg(target_arch = "x86")]
hooks!("cdecl": ".byte 0x0f, 0x1f, 0x80, 0x71, 0x70, 0x66, {number}", "ret");

#[cfg(target_arch = "loongarch64")]
hooks!("C": "andi $r0, $r0, 0x710 + {number}", "jr $ra");

// `mov r11, r11`, then `mov rN, rN` in the high-register encoding, which leaves the flags alone.
#[cfg(thumb)]
hooks!("C": ".inst.n 0x46db", ".inst.n 0x4600 + 9 * {number}", "bx lr");

// `add r11, r11, #0`, with the hook's number as the rotation of the zero.
#[cfg(all(target_arch = "arm", not(thumb)))]
hooks!("C": ".inst 0xe28bb000 + 256 * {number}", "bx lr");

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn each_hook_is_its_signature_and_a_return() {
        let hooks = [
            (1, qperf_workload_start as *const [u8; 8]),
            (2, qperf_workload_stop as *const [u8; 8]),
            (3, qperf_mark_bytes as *const [u8; 8]),
            (4, qperf_task_switch_bytes as *const [u8; 8]),
            (5, qperf_count_bytes as *const [u8; 8]),
            (6, qperf_bench_start_bytes as *const [u8; 8]),
            (7, qperf_bench_stop_bytes as *const [u8; 8]),
        ];
        for (number, hook) in hooks {
            // SAFETY: code is readable on x86_64, and each hook is eight bytes long.
            let code = unsafe { hook.read() };
            assert_eq!(code, [0x0f, 0x1f, 0x80, 0x71, 0x70, 0x66, number, 0xc3]);
        }
    }
}
