//! QEMU's Arm `virt` machine, at EL1 with a GICv2.

use core::arch::{asm, global_asm};

pub const NAME: &str = "aarch64";
pub const DIRECT_MAP: usize = 0xffff_ff80_0000_0000;
pub const PAGE_SIZE: usize = 4096;
pub const PAGE_TABLE_LEVELS: usize = 3;

const UART: *mut u8 = (DIRECT_MAP + 0x0900_0000) as *mut u8;
const GICD_CTLR: *mut u32 = (DIRECT_MAP + 0x0800_0000) as *mut u32;
const GICD_ISENABLER: *mut u32 = (DIRECT_MAP + 0x0800_0100) as *mut u32;
const GICC_CTLR: *mut u32 = (DIRECT_MAP + 0x0801_0000) as *mut u32;
const GICC_PMR: *mut u32 = (DIRECT_MAP + 0x0801_0004) as *mut u32;
const GICC_IAR: *mut u32 = (DIRECT_MAP + 0x0801_000c) as *mut u32;
const GICC_EOIR: *mut u32 = (DIRECT_MAP + 0x0801_0010) as *mut u32;
const TIMER_INTERRUPT: u32 = 27;
const PSCI_SYSTEM_OFF: usize = 0x8400_0008;

global_asm!(
    include_str!("boot.s"),
    include_str!("trap.s"),
    DIRECT_MAP = const DIRECT_MAP,
    FRAME_SIZE = const size_of::<TrapFrame>(),
    kernel_main = sym crate::kernel_main,
    handle_trap = sym handle_trap,
    run_task = sym crate::scheduler::run_task,
);

/// The registers of interrupted code, as `trap.s` saves them.
#[repr(C)]
pub struct TrapFrame {
    general: [usize; 31],
    pc: usize,
    status: usize,
    simd: [u128; 32],
}

impl TrapFrame {
    pub fn for_new_task(_stack_top: usize) -> TrapFrame {
        const EL1_INTERRUPTS_ENABLED: usize = 0b0101;
        TrapFrame {
            general: [0; 31],
            pc: super::task_entry as *const () as usize,
            status: EL1_INTERRUPTS_ENABLED,
            simd: [0; 32],
        }
    }
}

extern "C" fn handle_trap(frame: &mut TrapFrame) -> *mut TrapFrame {
    // SAFETY: the interrupt controller is in the direct map.
    let interrupt = unsafe { GICC_IAR.read_volatile() };
    if interrupt != TIMER_INTERRUPT {
        let syndrome: usize;
        // SAFETY: reading the syndrome has no side effect.
        unsafe { asm!("mrs {}, esr_el1", out(reg) syndrome) };
        panic!("unexpected trap {syndrome:#x} at {:#x}", frame.pc);
    }
    let next = crate::timer::handle_tick(frame);
    // SAFETY: the interrupt controller is in the direct map.
    unsafe { GICC_EOIR.write_volatile(interrupt) };
    next
}

pub fn init() {
    // SAFETY: the interrupt controller is in the direct map, and `boot.s` has set the vectors.
    unsafe {
        GICD_ISENABLER.write_volatile(1 << TIMER_INTERRUPT);
        GICD_CTLR.write_volatile(1);
        GICC_PMR.write_volatile(0xff);
        GICC_CTLR.write_volatile(1);
    }
}

pub fn arm_timer(hz: usize) {
    // SAFETY: nothing else uses the virtual timer.
    unsafe {
        let frequency: usize;
        asm!("mrs {}, cntfrq_el0", out(reg) frequency);
        asm!("msr cntv_tval_el0, {}", in(reg) frequency / hz);
        asm!("msr cntv_ctl_el0, {}", "isb", in(reg) 1_usize);
    }
}

pub fn power_off() {
    // SAFETY: QEMU answers this call itself, by stopping the machine.
    unsafe { asm!("hvc #0", in("x0") PSCI_SYSTEM_OFF, clobber_abi("C")) };
}

pub fn write_console(byte: u8) {
    // SAFETY: the UART is in the direct map. QEMU's is always ready for a byte.
    unsafe { UART.write_volatile(byte) };
}

pub fn enable_interrupts() {
    // SAFETY: `boot.s` has set the vectors.
    unsafe { asm!("msr daifclr, #2") };
}

/// Returns whether they were enabled.
pub fn disable_interrupts() -> bool {
    const IRQ_MASKED: usize = 1 << 7;
    let masks: usize;
    // SAFETY: this only delays interrupts.
    unsafe { asm!("mrs {}, daif", "msr daifset, #2", out(reg) masks) };
    masks & IRQ_MASKED == 0
}

pub fn wait_for_interrupt() {
    // SAFETY: this only pauses the CPU.
    unsafe { asm!("wfi") };
}

pub fn table_entry(address: usize) -> u64 {
    const VALID: u64 = 0b11;
    address as u64 | VALID
}

pub fn page_entry(address: usize) -> u64 {
    const ACCESSED_SHARED_RAM: u64 = 0x704;
    table_entry(address) | ACCESSED_SHARED_RAM
}

pub fn entry_address(entry: u64) -> usize {
    entry as usize & 0xffff_ffff_f000
}

pub fn flush_tlb() {
    // SAFETY: this only drops cached translations.
    unsafe { asm!("dsb ishst", "tlbi vmalle1", "dsb ish", "isb") };
}
