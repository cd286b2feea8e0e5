//! The states of an Arm processor in which its system registers have other names in QEMU.

use super::system::Registers;

/// A state in which the code that runs reaches other registers under the usual names.
#[derive(Clone, Copy, Debug)]
pub struct Bank {
    pub is_active: fn(Registers) -> bool,
    /// Pairs of a register's usual name and its name in this state.
    pub names: &'static [(&'static str, &'static str)],
    /// The status registers whose mode this state changes, and the usual form of their values.
    pub statuses: &'static [&'static str],
    pub usual_status: fn(u64) -> u64,
}

/// With the virtualization host extensions, an ordinary kernel runs at EL2 as though it were at EL1.
pub(super) const HOST_AT_EL2: Bank = Bank {
    is_active: |read| {
        const E2H_AND_TGE: u64 = 1 << 34 | 1 << 27;
        read("HCR_EL2").is_some_and(|it| it & E2H_AND_TGE == E2H_AND_TGE)
            && read("cpsr").is_some_and(|it| it >> 2 & 3 != 3)
    },
    names: &[
        ("ELR_EL1", "ELR_EL2"),
        ("ESR_EL1", "ESR_EL2"),
        ("SPSR_EL1", "SPSR_EL2"),
        ("TCR_EL1", "TCR_EL2"),
        ("TPIDR_EL1", "TPIDR_EL2"),
        ("TTBR0_EL1", "TTBR0_EL2"),
        ("VBAR", "VBAR_EL2"),
    ],
    statuses: &["cpsr", "SPSR_EL1"],
    usual_status: |status| if status & 0x1c == 0x8 { status ^ 0xc } else { status },
};

/// The Secure state of 32-bit Arm has its own copy of most system registers.
pub(super) const SECURE: Bank = Bank {
    is_active: |read| {
        const MONITOR: u64 = 0x16;
        let is_secure =
            |it: u64| it & 1 == 0 || read("cpsr").is_some_and(|it| it & 0x1f == MONITOR);
        read("SCTLR_S").is_some() && read("SCR").is_some_and(is_secure)
    },
    names: &[
        ("SCTLR", "SCTLR_S"),
        ("TPIDRPRW", "TPIDRPRW_S"),
        ("TPIDRURO", "TPIDRURO_S"),
        ("TPIDRURW", "TPIDRURW_S"),
        ("TTBCR", "TTBCR_S"),
        ("TTBR0", "TTBR0_S"),
        ("TTBR1", "TTBR1_S"),
        ("VBAR", "VBAR_S"),
    ],
    statuses: &[],
    usual_status: |status| status,
};
