//! QEMU's LoongArch `virt` machine, with no firmware.

use core::arch::{asm, global_asm};

pub const NAME: &str = "loongarch64";
pub const DIRECT_MAP: usize = 0x9000_0000_0000_0000;
/// The usual size on LoongArch, and the smallest that QEMU 7.2 can map.
pub const PAGE_SIZE: usize = 16384;
pub const PAGE_TABLE_LEVELS: usize = 3;

const DEVICE_MAP: usize = 0x8000_0000_0000_0000;
const UART: *mut u8 = (DEVICE_MAP + 0x1fe0_01e0) as *mut u8;
const ACPI_SLEEP_CONTROL: *mut u8 = (DEVICE_MAP + 0x100e_001c) as *mut u8;
const TIMER_HZ: usize = 100_000_000;
const TIMER_INTERRUPT: usize = 1 << 11;
const INTERRUPTS_ENABLED: usize = 1 << 2;

const CRMD: u32 = 0x0;
const ECFG: u32 = 0x4;
const ESTAT: u32 = 0x5;
const TCFG: u32 = 0x41;
const TICLR: u32 = 0x44;

global_asm!(
    include_str!("boot.s"),
    include_str!("trap.s"),
    DIRECT_MAP = const DIRECT_MAP,
    DEVICE_MAP = const DEVICE_MAP,
    kernel_main = sym crate::kernel_main,
    handle_trap = sym handle_trap,
    run_task = sym crate::scheduler::run_task,
);

/// The registers of interrupted code, as `trap.s` saves them.
#[repr(C)]
pub struct TrapFrame {
    pc: usize,
    r1_to_r31: [usize; 31],
}

impl TrapFrame {
    pub fn for_new_task(_stack_top: usize) -> TrapFrame {
        TrapFrame { pc: super::task_entry as *const () as usize, r1_to_r31: [0; 31] }
    }
}

extern "C" fn handle_trap(frame: &mut TrapFrame) -> *mut TrapFrame {
    let status: usize;
    // SAFETY: this reads the cause, and acknowledges the only interrupt that is enabled.
    unsafe {
        asm!("csrrd {}, {}", out(reg) status, const ESTAT);
        asm!("csrwr {}, {}", inout(reg) 1_usize => _, const TICLR);
    }
    let exception = (status >> 16) & 0x3f;
    assert!(exception == 0, "unexpected trap {exception:#x} at {:#x}", frame.pc);
    crate::timer::handle_tick(frame)
}

pub fn init() {
    // SAFETY: `boot.s` has installed the trap entry.
    unsafe { asm!("csrwr {}, {}", inout(reg) TIMER_INTERRUPT => _, const ECFG) };
}

pub fn arm_timer(hz: usize) {
    const ONE_SHOT: usize = 0b01;
    let setting = ((TIMER_HZ / hz) & !0b11) | ONE_SHOT;
    // SAFETY: nothing else uses the timer.
    unsafe { asm!("csrwr {}, {}", inout(reg) setting => _, const TCFG) };
}

pub fn power_off() {
    const ENTER_SOFT_OFF: u8 = 0x34;
    // SAFETY: the register is in the device window, and stops the machine.
    unsafe { ACPI_SLEEP_CONTROL.write_volatile(ENTER_SOFT_OFF) };
}

pub fn write_console(byte: u8) {
    // SAFETY: the UART is in the device window. QEMU's is always ready for a byte.
    unsafe { UART.write_volatile(byte) };
}

pub fn enable_interrupts() {
    exchange_interrupt_flag(INTERRUPTS_ENABLED);
}

/// Returns whether they were enabled.
pub fn disable_interrupts() -> bool {
    exchange_interrupt_flag(0) != 0
}

fn exchange_interrupt_flag(mut mode: usize) -> usize {
    // SAFETY: only the interrupt flag changes, and `boot.s` has installed the trap entry. The mask
    // is in a named register because r0 and r1 would encode other instructions.
    unsafe {
        asm!("csrxchg {}, $t0, {}", inout(reg) mode, const CRMD, in("$t0") INTERRUPTS_ENABLED);
    }
    mode & INTERRUPTS_ENABLED
}

pub fn wait_for_interrupt() {
    // SAFETY: this only pauses the CPU.
    unsafe { asm!("idle 0") };
}

pub fn table_entry(address: usize) -> u64 {
    address as u64
}

pub fn page_entry(address: usize) -> u64 {
    const VALID_DIRTY_CACHED_GLOBAL: u64 = 0x53;
    const PRESENT_WRITABLE: u64 = 0x180;
    address as u64 | VALID_DIRTY_CACHED_GLOBAL | PRESENT_WRITABLE
}

pub fn entry_address(entry: u64) -> usize {
    entry as usize & 0xffff_ffff_f000
}

pub fn flush_tlb() {
    // SAFETY: this only drops cached translations.
    unsafe { asm!("dbar 0", "invtlb 0, $zero, $zero") };
}
