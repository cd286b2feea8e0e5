//! The least that can be called a kernel, for QEMU's RISC-V `virt` board.

#![no_std]
#![no_main]

use core::hint::black_box;

const UART: *mut u8 = 0x1000_0000 as _;
const TEST_DEVICE: *mut u32 = 0x10_0000 as _;
const POWER_OFF: u32 = 0x5555;

core::arch::global_asm!(
    ".section .text.start",
    ".global _start",
    "_start: la sp, stack_top",
    "call kernel_main"
);

#[unsafe(no_mangle)]
extern "C" fn kernel_main() -> ! {
    print("BEGIN\n");
    black_box((2..black_box(100_000)).filter(|&number| is_prime(number)).count());
    print("END\n");
    power_off()
}

#[inline(never)]
fn is_prime(number: u32) -> bool {
    (2..=number.isqrt()).all(|divisor| !number.is_multiple_of(divisor))
}

fn print(text: &str) {
    for byte in text.bytes() {
        // SAFETY: the board has its UART's data register here.
        unsafe { UART.write_volatile(byte) };
    }
}

fn power_off() -> ! {
    loop {
        // SAFETY: the board has its test device here.
        unsafe { TEST_DEVICE.write_volatile(POWER_OFF) };
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    print("kernel panic\n");
    power_off()
}
