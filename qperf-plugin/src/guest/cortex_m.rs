//! How a Cortex-M takes exceptions. The processor itself pushes eight registers, puts a special
//! value (`EXC_RETURN`) in the link register, and calls the handler like an ordinary function.

use qperf_format::arch::Arch;

use super::machine::Machine;

/// Every `EXC_RETURN` is at or above this value.
pub const EXCEPTION_RETURNS: u64 = 0xffff_ff00;
/// The bit of `EXC_RETURN` which says that the registers were pushed at `psp`.
pub const ON_PROCESS_STACK: u64 = 1 << 2;
/// The addresses of the vector table offset register, and of the fault status register.
pub const VTOR: u64 = 0xe000_ed08;
pub const CFSR: u64 = 0xe000_ed28;

/// The number of the exception that is being handled, or zero.
pub fn active_exception(machine: &impl Machine) -> Option<u64> {
    Some(machine.register("xpsr")? & 0x1ff)
}

/// The link register, for as long as it holds the handler's `EXC_RETURN`.
pub fn exception_return(machine: &impl Machine) -> Option<u64> {
    machine.register("lr").filter(|&link| link >= EXCEPTION_RETURNS)
}

/// The address of an exception's handler, from the vector table.
pub fn handler(arch: &Arch, exception: u64, machine: &impl Machine) -> Option<u64> {
    let table = machine.word(arch, VTOR).unwrap_or(0);
    Some(machine.word(arch, table + 4 * exception)? & !1)
}
