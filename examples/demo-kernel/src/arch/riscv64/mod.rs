//! QEMU's RISC-V `virt` machine, in supervisor mode under OpenSBI.

use core::arch::{asm, global_asm};

pub const NAME: &str = "riscv64";
pub const DIRECT_MAP: usize = 0xffff_ffc0_0000_0000;
pub const PAGE_SIZE: usize = 4096;
pub const PAGE_TABLE_LEVELS: usize = 3;

const UART: *mut u8 = (DIRECT_MAP + 0x1000_0000) as *mut u8;
const TIMER_HZ: usize = 10_000_000;
const TIMER_INTERRUPT: usize = 5;
const SSTATUS_SIE: usize = 1 << 1;
const SBI_TIMER: usize = u32::from_be_bytes(*b"TIME") as usize;
const SBI_RESET: usize = u32::from_be_bytes(*b"SRST") as usize;

global_asm!(
    include_str!("boot.s"),
    include_str!("trap.s"),
    DIRECT_MAP = const DIRECT_MAP,
    kernel_main = sym crate::kernel_main,
    handle_trap = sym handle_trap,
    run_task = sym crate::scheduler::run_task,
);

/// The registers of interrupted code, as `trap.s` saves them.
#[repr(C)]
pub struct TrapFrame {
    pc: usize,
    x1_to_x31: [usize; 31],
}

impl TrapFrame {
    pub fn for_new_task(_stack_top: usize) -> TrapFrame {
        TrapFrame { pc: super::task_entry as *const () as usize, x1_to_x31: [0; 31] }
    }
}

extern "C" fn handle_trap(frame: &mut TrapFrame) -> *mut TrapFrame {
    let cause: usize;
    // SAFETY: reading scause has no side effect.
    unsafe { asm!("csrr {}, scause", out(reg) cause) };
    assert!(cause == (1 << 63) | TIMER_INTERRUPT, "unexpected trap {cause:#x} at {:#x}", frame.pc);
    crate::timer::handle_tick(frame)
}

pub fn init() {
    // SAFETY: `boot.s` has installed the trap entry.
    unsafe { asm!("csrs sie, {}", in(reg) 1 << TIMER_INTERRUPT) };
}

pub fn arm_timer(hz: usize) {
    let now: usize;
    // SAFETY: reading the time has no side effect.
    unsafe { asm!("rdtime {}", out(reg) now) };
    call_firmware(SBI_TIMER, now + TIMER_HZ / hz);
}

pub fn power_off() {
    call_firmware(SBI_RESET, 0);
}

/// Calls the first function of an SBI extension.
fn call_firmware(extension: usize, argument: usize) {
    // SAFETY: the timer and reset calls change only a0 and a1.
    unsafe {
        asm!("ecall", in("a7") extension, in("a6") 0, inout("a0") argument => _, inout("a1") 0 => _);
    }
}

pub fn write_console(byte: u8) {
    // SAFETY: the UART is in the direct map. QEMU's is always ready for a byte.
    unsafe { UART.write_volatile(byte) };
}

pub fn enable_interrupts() {
    // SAFETY: `boot.s` has installed the trap entry.
    unsafe { asm!("csrsi sstatus, {}", const SSTATUS_SIE) };
}

/// Returns whether they were enabled.
pub fn disable_interrupts() -> bool {
    let status: usize;
    // SAFETY: this only delays interrupts.
    unsafe { asm!("csrrci {}, sstatus, {}", out(reg) status, const SSTATUS_SIE) };
    status & SSTATUS_SIE != 0
}

pub fn wait_for_interrupt() {
    // SAFETY: this only pauses the CPU.
    unsafe { asm!("wfi") };
}

pub fn table_entry(address: usize) -> u64 {
    const VALID: u64 = 1;
    (address as u64 >> 2) | VALID
}

pub fn page_entry(address: usize) -> u64 {
    const READ_WRITE_ACCESSED_DIRTY: u64 = 0xc6;
    table_entry(address) | READ_WRITE_ACCESSED_DIRTY
}

pub fn entry_address(entry: u64) -> usize {
    (entry as usize >> 10) << 12
}

pub fn flush_tlb() {
    // SAFETY: this only drops cached translations.
    unsafe { asm!("sfence.vma") };
}
