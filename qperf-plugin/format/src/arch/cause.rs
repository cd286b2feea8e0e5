//! Why a trap was taken, under one name for all architectures.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    SystemCall,
    /// A kernel calls its firmware or its hypervisor.
    FirmwareCall,
    PageFault,
    IllegalInstruction,
    Breakpoint,
    TimerInterrupt,
    SoftwareInterrupt,
    /// A device's interrupt. Only the interrupt controller knows which device raised it.
    ExternalInterrupt,
    /// Several causes share one trap handler, and QEMU does not show which occurred.
    Unknown,
    /// Any other interrupt or exception, by the architecture's number for it.
    Interrupt(u16),
    Exception(u16),
}

impl Cause {
    /// The causes without a number, each with its name, in the order of their codes.
    pub const NAMED: [(Self, &str); 9] = [
        (Self::SystemCall, "system call"),
        (Self::FirmwareCall, "firmware call"),
        (Self::PageFault, "page fault"),
        (Self::IllegalInstruction, "illegal instruction"),
        (Self::Breakpoint, "breakpoint"),
        (Self::TimerInterrupt, "timer interrupt"),
        (Self::SoftwareInterrupt, "software interrupt"),
        (Self::ExternalInterrupt, "interrupt"),
        (Self::Unknown, "trap of unknown cause"),
    ];

    /// The cause's number in a recording.
    pub fn code(self) -> u64 {
        match self {
            Self::Interrupt(number) => 1 << 16 | u64::from(number),
            Self::Exception(number) => 2 << 16 | u64::from(number),
            named => Self::NAMED.iter().position(|it| it.0 == named).unwrap_or_default() as u64,
        }
    }

    pub fn of_code(code: u64) -> Self {
        match code >> 16 {
            1 => Self::Interrupt(code as u16),
            2 => Self::Exception(code as u16),
            _ => Self::NAMED.get(code as usize).map_or(Self::Unknown, |it| it.0),
        }
    }

    /// The cause that is shown as this text.
    pub fn named(text: &str) -> Option<Self> {
        let number = |kind| text.strip_prefix(kind)?.parse().ok();
        (Self::NAMED.iter().find(|it| it.1 == text).map(|it| it.0))
            .or(number("interrupt ").map(Self::Interrupt))
            .or(number("exception ").map(Self::Exception))
    }

    /// Decodes `scause` or `mcause`, whose top bit is `is_interrupt`.
    pub fn of_riscv(is_interrupt: bool, number: u16) -> Self {
        match (is_interrupt, number) {
            (true, 1..=3) => Self::SoftwareInterrupt,
            (true, 5..=7) => Self::TimerInterrupt,
            (true, 9..=11) => Self::ExternalInterrupt,
            (true, _) => Self::Interrupt(number),
            (false, 2) => Self::IllegalInstruction,
            (false, 3) => Self::Breakpoint,
            (false, 8) => Self::SystemCall,
            (false, 9..=11) => Self::FirmwareCall,
            (false, 12 | 13 | 15) => Self::PageFault,
            (false, _) => Self::Exception(number),
        }
    }

    /// Decodes the vector's slot (synchronous, IRQ, FIQ or SError) and the class in `ESR`.
    pub fn of_aarch64(slot: u64, class: u16) -> Self {
        const SYSTEM_ERROR: u16 = 0x2f;
        match (slot, class) {
            (1 | 2, _) => Self::ExternalInterrupt,
            (3, _) => Self::Exception(SYSTEM_ERROR),
            (_, 0) => Self::IllegalInstruction,
            (_, 0x11 | 0x15) => Self::SystemCall,
            (_, 0x12 | 0x13 | 0x16 | 0x17) => Self::FirmwareCall,
            (_, 0x20 | 0x21 | 0x24 | 0x25) => Self::PageFault,
            (_, 0x38 | 0x3c) => Self::Breakpoint,
            _ => Self::Exception(class),
        }
    }

    /// Decodes the number of an IDT gate. A gate that user programs may use is a system call.
    pub fn of_x86(number: u16, is_for_programs: bool) -> Self {
        match number {
            3 => Self::Breakpoint,
            6 => Self::IllegalInstruction,
            14 => Self::PageFault,
            ..32 => Self::Exception(number),
            _ if is_for_programs => Self::SystemCall,
            _ => Self::Interrupt(number),
        }
    }

    /// Decodes the vector's index in the eight-entry table of 32-bit Arm.
    pub fn of_arm(slot: u16) -> Self {
        match slot {
            1 => Self::IllegalInstruction,
            2 => Self::SystemCall,
            3 | 4 => Self::PageFault,
            6 | 7 => Self::ExternalInterrupt,
            _ => Self::Exception(slot),
        }
    }

    /// Decodes the number of the active exception.
    pub fn of_cortex_m(number: u16) -> Self {
        match number {
            11 => Self::SystemCall,
            14 => Self::SoftwareInterrupt,
            15 => Self::TimerInterrupt,
            16.. => Self::Interrupt(number - 16),
            _ => Self::Exception(number),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Interrupt(number) => write!(f, "interrupt {number}"),
            Self::Exception(number) => write!(f, "exception {number}"),
            named => f.write_str(Self::NAMED[named.code() as usize].1),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_comes_back_from_its_code_and_from_its_name() {
        let numbered = [Cause::Interrupt(0), Cause::Interrupt(236), Cause::Exception(u16::MAX)];
        for cause in Cause::NAMED.map(|it| it.0).into_iter().chain(numbered) {
            assert_eq!(Cause::of_code(cause.code()), cause);
            assert_eq!(Cause::named(&cause.to_string()), Some(cause));
        }
        assert_eq!(Cause::of_code(u64::MAX), Cause::Unknown);
    }
}
