//! A small kernel to try qperf on. It boots into the higher half, builds a file system in RAM, lets
//! two tasks index and archive the files, checks the result and powers off.
//!
//! Every step does a fixed amount of work, so the checksum at the end is the same on every
//! architecture and at every speed.

#![no_std]
#![no_main]

extern crate alloc;

mod algorithms;
mod arch;
mod console;
mod fs;
mod lock;
mod memory;
mod scheduler;
mod timer;
mod workload;

use console::log;

extern "C" fn kernel_main() -> ! {
    boot();

    log!("workload started");
    qperf_guest_hooks::workload_start();
    let results = workload::run();
    qperf_guest_hooks::workload_stop();
    log!("workload finished");

    shut_down(results);
    halt()
}

#[inline(never)]
fn boot() {
    arch::init();
    log!("booting on {}", arch::NAME);
    timer::start();
    memory::init();
    fs::mount();
    qperf_guest_hooks::mark("file system mounted");
}

#[inline(never)]
fn shut_down(results: u32) {
    let files = fs::unmount();
    memory::release();
    timer::report();
    log!("checksum {:08x}", results ^ files);
    log!("powering off");
}

fn halt() -> ! {
    arch::disable_interrupts();
    arch::power_off();
    loop {
        arch::wait_for_interrupt();
    }
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    arch::disable_interrupts();
    log!("{info}");
    halt()
}
