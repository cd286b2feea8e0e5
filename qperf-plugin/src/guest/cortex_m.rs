//! How a Cortex-M takes exceptions. The processor itself pushes eight registers, puts a special
//! value (`EXC_RETURN`) in the link register, and calls the handler like an ordinary function.

use qperf_format::arch::{Arch, Mode};

use super::machine::Machine;
use super::vectors::TrapFrame;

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

/// The exception that is being handled, if the link register still holds its `EXC_RETURN`.
pub fn new_exception(machine: &impl Machine) -> Option<u64> {
    active_exception(machine).filter(|&number| number != 0 && exception_return(machine).is_some())
}

/// How many bytes the processor has pushed, given the `EXC_RETURN` and the pushed status register.
pub fn frame_bytes(exception_return: u64, status: u64) -> u64 {
    const WITHOUT_FLOATS: u64 = 1 << 4;
    const WAS_PADDED: u64 = 1 << 9;
    let words = if exception_return & WITHOUT_FLOATS == 0 { 26 } else { 8 };
    4 * (words + u64::from(status & WAS_PADDED != 0))
}

/// At a handler's first instruction, the registers of the interrupted code, and the number of the
/// exception that this code was handling.
pub fn interrupted(arch: &Arch, machine: &impl Machine) -> Option<(TrapFrame, u64)> {
    let returning = exception_return(machine)?;
    let base = machine.register(if returning & ON_PROCESS_STACK == 0 { "sp" } else { "psp" })?;
    let word = |index: u64| machine.word(arch, base + 4 * index);
    let (link, pc, status) = (word(5), word(6)?, word(7)?);
    let (sp, fp) = (base + frame_bytes(returning, status), machine.general(arch, arch.fp));
    let frame =
        TrapFrame { mode: Mode::Kernel, pc, sp, fp, link, extra: None, root_register: None };
    Some((frame, status & 0x1ff))
}

/// The address of an exception's handler, from the vector table.
pub fn handler(arch: &Arch, exception: u64, machine: &impl Machine) -> Option<u64> {
    let table = machine.word(arch, VTOR).unwrap_or(0);
    Some(machine.word(arch, table + 4 * exception)? & !1)
}
