//! How a Cortex-M takes exceptions. The processor itself pushes eight registers, puts a special
//! value (`EXC_RETURN`) in the link register, and calls the handler like an ordinary function.

use qperf_format::arch::{Arch, Mode};

use super::machine::Machine;
use super::vectors::TrapFrame;

/// The addresses of the vector table offset register, and of the fault status register.
pub const VTOR: u64 = 0xe000_ed08;
pub const CFSR: u64 = 0xe000_ed28;

/// The register of the Non-secure stack in thread or handler mode, if the processor has security states.
pub fn non_secure_stack(is_thread: bool, machine: &impl Machine) -> Option<&'static str> {
    const SPSEL: u64 = 1 << 1;
    Some(if machine.register("control_ns")? & SPSEL != 0 && is_thread {
        "psp_ns"
    } else {
        "msp_ns"
    })
}

/// An `EXC_RETURN`. Its bits say where the processor has pushed the registers, and how many.
#[derive(Clone, Copy)]
pub struct ExceptionReturn(u64);

impl ExceptionReturn {
    const HANDLER_IS_SECURE: u64 = 1;
    const ON_PROCESS_STACK: u64 = 1 << 2;
    const TO_THREAD: u64 = 1 << 3;
    const WITHOUT_FLOATS: u64 = 1 << 4;
    const DEFAULT_STACKING: u64 = 1 << 5;
    const ON_SECURE_STACK: u64 = 1 << 6;

    pub fn new(link: u64) -> Option<Self> {
        (link >= 0xffff_ff00).then_some(Self(link))
    }

    fn has(self, bit: u64) -> bool {
        self.0 & bit != 0
    }

    pub fn is_to_thread(self) -> bool {
        self.has(Self::TO_THREAD)
    }

    /// The register that points at what was pushed, as the handler starts. A Non-secure handler cannot
    /// read the Secure stack.
    pub fn stack(self, machine: &impl Machine) -> Option<&'static str> {
        match (self.has(Self::ON_SECURE_STACK), self.has(Self::HANDLER_IS_SECURE)) {
            (true, false) => None,
            (false, true) => non_secure_stack(self.is_to_thread(), machine),
            _ => Some(if self.has(Self::ON_PROCESS_STACK) { "psp" } else { "sp" }),
        }
    }

    /// Ten more words have been pushed if a Non-secure handler was about to run first.
    pub fn bytes_before_frame(self) -> u64 {
        if self.has(Self::ON_SECURE_STACK) && !self.has(Self::DEFAULT_STACKING) { 40 } else { 0 }
    }

    /// At a handler's first instruction, the address of the eight registers that are always pushed.
    pub fn frame(self, machine: &impl Machine) -> Option<u64> {
        Some(machine.register(self.stack(machine)?)? + self.bytes_before_frame())
    }

    /// The bytes from that address to the interrupted code's stack, given the pushed status register.
    pub fn frame_bytes(self, status: u64) -> u64 {
        const WAS_PADDED: u64 = 1 << 9;
        let words = if self.has(Self::WITHOUT_FLOATS) { 8 } else { 26 };
        4 * (words + u64::from(status & WAS_PADDED != 0))
    }
}

/// The number of the exception that is being handled, or zero.
pub fn active_exception(machine: &impl Machine) -> Option<u64> {
    Some(machine.register("xpsr")? & 0x1ff)
}

/// The link register, for as long as it holds the handler's `EXC_RETURN`.
pub fn exception_return(machine: &impl Machine) -> Option<ExceptionReturn> {
    ExceptionReturn::new(machine.register("lr")?)
}

/// The exception that is being handled, if the link register still holds its `EXC_RETURN`.
pub fn new_exception(machine: &impl Machine) -> Option<u64> {
    active_exception(machine).filter(|&number| number != 0 && exception_return(machine).is_some())
}

/// At a handler's first instruction, the registers of the interrupted code, and the number of the
/// exception that this code was handling.
pub fn interrupted(arch: &Arch, machine: &impl Machine) -> Option<(TrapFrame, u64)> {
    let returning = exception_return(machine)?;
    let base = returning.frame(machine)?;
    let word = |index: u64| machine.word(arch, base + 4 * index);
    let (link, pc, status) = (word(5), word(6)?, word(7)?);
    let (sp, fp) = (base + returning.frame_bytes(status), machine.general(arch, arch.fp));
    let frame =
        TrapFrame { mode: Mode::Kernel, pc, sp, fp, link, extra: None, root_register: None };
    Some((frame, status & 0x1ff))
}

/// The address of an exception's handler, from the vector table.
pub fn handler(arch: &Arch, exception: u64, machine: &impl Machine) -> Option<u64> {
    let table = machine.word(arch, VTOR).unwrap_or(0);
    Some(machine.word(arch, table + 4 * exception)? & !1)
}
