//! QEMU's `q35` machine, booted through PVH, with the PC's original timer and interrupt controller.

use core::arch::{asm, global_asm};

pub const NAME: &str = "x86_64";
pub const DIRECT_MAP: usize = 0xffff_ffff_8000_0000;
pub const PAGE_SIZE: usize = 4096;
pub const PAGE_TABLE_LEVELS: usize = 4;

const UART: u16 = 0x3f8;
const PIC_COMMAND: u16 = 0x20;
const PIC_DATA: u16 = 0x21;
const PIT_COUNTER: u16 = 0x40;
const PIT_COMMAND: u16 = 0x43;
const PIT_HZ: usize = 1_193_182;
/// Where QEMU's firmware puts ACPI's PM1a control register.
const ACPI_CONTROL: u16 = 0x604;

const CODE_SEGMENT: usize = 8;
const INTERRUPTS_ENABLED: usize = 1 << 9;
const TIMER_VECTOR: usize = 32;
const SPURIOUS_VECTOR: usize = TIMER_VECTOR + 7;

static mut INTERRUPT_TABLE: [u128; SPURIOUS_VECTOR + 1] = [0; _];

global_asm!(
    include_str!("boot.s"),
    include_str!("trap.s"),
    DIRECT_MAP = const DIRECT_MAP,
    CODE_SEGMENT = const CODE_SEGMENT,
    kernel_main = sym crate::kernel_main,
    handle_trap = sym handle_trap,
    handle_fault = sym handle_fault,
    run_task = sym crate::scheduler::run_task,
    options(att_syntax),
);

unsafe extern "C" {
    fn trap_entry();
    fn spurious_entry();
    fn fault_entry();
}

/// The registers of interrupted code, as the CPU and `trap.s` save them.
#[repr(C)]
pub struct TrapFrame {
    general: [usize; 15],
    rip: usize,
    cs: usize,
    rflags: usize,
    rsp: usize,
    ss: usize,
}

impl TrapFrame {
    pub fn for_new_task(stack_top: usize) -> TrapFrame {
        TrapFrame {
            general: [0; 15],
            rip: super::task_entry as *const () as usize,
            cs: CODE_SEGMENT,
            rflags: INTERRUPTS_ENABLED,
            rsp: stack_top,
            ss: 0,
        }
    }
}

extern "C" fn handle_trap(frame: &mut TrapFrame) -> *mut TrapFrame {
    const END_OF_INTERRUPT: u8 = 0x20;
    let next = crate::timer::handle_tick(frame);
    write_port(PIC_COMMAND, END_OF_INTERRUPT);
    next
}

/// The CPU pushed the faulting address first or, after an error code, second.
extern "C" fn handle_fault(stack: &[usize; 2]) -> ! {
    panic!("unexpected trap, with {stack:x?} on the stack");
}

pub fn init() {
    // The firmware leaves its last line open.
    b"\r\n".iter().copied().for_each(write_console);
    load_interrupt_table();
    // Move the interrupts past the CPU's exceptions, and mask all but the timer's.
    write_port(PIC_COMMAND, 0x11);
    for setting in [TIMER_VECTOR as u8, 0x04, 0x01, 0xfe] {
        write_port(PIC_DATA, setting);
    }
}

fn load_interrupt_table() {
    #[repr(C, packed)]
    struct Descriptor(u16, *const u128);

    let gates: [u128; _] = core::array::from_fn(|vector| match vector {
        TIMER_VECTOR => interrupt_gate(trap_entry),
        SPURIOUS_VECTOR => interrupt_gate(spurious_entry),
        _ => interrupt_gate(fault_entry),
    });
    let table = &raw mut INTERRUPT_TABLE;
    let descriptor = Descriptor(size_of_val(&gates) as u16 - 1, table.cast());
    // SAFETY: interrupts are still off, so the CPU is not reading the table, which is static.
    unsafe {
        table.write(gates);
        asm!("lidt [{}]", in(reg) &descriptor);
    }
}

fn interrupt_gate(entry: unsafe extern "C" fn()) -> u128 {
    const PRESENT_INTERRUPT_GATE: u128 = 0x8e << 40;
    let address = entry as usize as u128;
    let split_address = (address & 0xffff) | ((address >> 16) << 48);
    split_address | ((CODE_SEGMENT as u128) << 16) | PRESENT_INTERRUPT_GATE
}

pub fn arm_timer(hz: usize) {
    const ONE_SHOT: u8 = 0x30;
    write_port(PIT_COMMAND, ONE_SHOT);
    for byte in ((PIT_HZ / hz) as u16).to_le_bytes() {
        write_port(PIT_COUNTER, byte);
    }
}

pub fn power_off() {
    const ENTER_SOFT_OFF: u16 = 0x2000;
    // SAFETY: this stops the machine.
    unsafe { asm!("out dx, ax", in("dx") ACPI_CONTROL, in("ax") ENTER_SOFT_OFF) };
}

pub fn write_console(byte: u8) {
    // QEMU's UART is always ready for a byte.
    write_port(UART, byte);
}

fn write_port(port: u16, byte: u8) {
    // SAFETY: none of the ports in this module can make a device touch memory.
    unsafe { asm!("out dx, al", in("dx") port, in("al") byte) };
}

pub fn enable_interrupts() {
    // SAFETY: `init` has loaded the interrupt table.
    unsafe { asm!("sti") };
}

/// Returns whether they were enabled.
pub fn disable_interrupts() -> bool {
    let flags: usize;
    // SAFETY: this only delays interrupts.
    unsafe { asm!("pushfq", "pop {}", "cli", out(reg) flags) };
    flags & INTERRUPTS_ENABLED != 0
}

pub fn wait_for_interrupt() {
    // SAFETY: this only pauses the CPU.
    unsafe { asm!("hlt") };
}

pub fn table_entry(address: usize) -> u64 {
    const PRESENT_WRITABLE: u64 = 0b11;
    address as u64 | PRESENT_WRITABLE
}

pub fn page_entry(address: usize) -> u64 {
    table_entry(address)
}

pub fn entry_address(entry: u64) -> usize {
    entry as usize & 0xf_ffff_ffff_f000
}

pub fn flush_tlb() {
    // SAFETY: this only drops cached translations.
    unsafe { asm!("mov {0}, cr3", "mov cr3, {0}", out(reg) _) };
}
