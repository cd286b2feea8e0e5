//! Everything that differs between guest architectures, as data.

mod banks;
mod cause;
mod condition;
mod control;
mod description;
mod mode;
mod pattern;
mod stack_moves;
mod system;
mod table;

pub use cause::Cause;
pub use condition::Condition;
pub use control::Control;
pub use description::{
    Access, Arch, ArchId, Field, FrameRecord, Hook, ModeTest, Rounds, UserStack, WiderQemu,
};
pub use mode::Mode;
pub use pattern::{Pattern, is_one_of};
pub use stack_moves::StackMove;
pub use system::{System, Tables, Vectors};
pub use table::{AARCH64, ALL, ARM, CORTEX_M, I386, LOONGARCH64, RISCV32, RISCV64, X86_64};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modes_come_from_each_architectures_own_registers() {
        let mode = |arch: &Arch, registers: &[(&str, u64)]| {
            arch.mode(|name| registers.iter().find(|(n, _)| *n == name).map(|&(_, value)| value))
        };
        assert_eq!(mode(&RISCV64, &[("priv", 3)]), Mode::Firmware);
        assert_eq!(mode(&RISCV64, &[]), Mode::Unknown);
        assert_eq!(mode(&AARCH64, &[("cpsr", 0x3c5)]), Mode::Kernel);
        assert_eq!(mode(&X86_64, &[("efer", 0), ("cs", 0xf003)]), Mode::Legacy);
        assert_eq!(mode(&X86_64, &[("efer", 0xd01), ("cs", 0x33)]), Mode::User);
        assert_eq!(mode(&I386, &[("cr0", 0x10), ("cs", 0xf003)]), Mode::Legacy);
        assert_eq!(mode(&I386, &[("cr0", 0x11), ("cs", 0x1b)]), Mode::User);
        assert_eq!(mode(&ARM, &[("cpsr", 0x30)]), Mode::User);
        assert_eq!(mode(&ARM, &[("cpsr", 0x1df)]), Mode::Kernel);
        assert_eq!(mode(&CORTEX_M, &[("xpsr", 0x0100_000f), ("control", 3)]), Mode::Kernel);
        assert_eq!(mode(&CORTEX_M, &[("xpsr", 0x0100_0000), ("control", 3)]), Mode::User);
    }

    #[test]
    fn only_string_operations_repeat() {
        let rounds = |code: &[u8]| X86_64.rounds(code).map(|it| (it.access, it.is_doubled));
        assert_eq!(rounds(&[0xf3, 0x48, 0xab]), Some((Access::Store, false)));
        assert_eq!(rounds(&[0xf2, 0xae]), Some((Access::Load, false)));
        assert_eq!(rounds(&[0xf3, 0xa6]), Some((Access::Load, true)), "cmps");
        assert_eq!(rounds(&[0xa4]), None, "movsb without rep");
        assert_eq!(rounds(&[0xf3, 0x90]), None, "pause");
        assert_eq!(rounds(&[0xf3, 0xc3]), None, "rep ret");
    }

    #[test]
    fn memory_operands_may_fail_and_registers_do_not() {
        assert!(X86_64.may_fail(&[0x48, 0x89, 0x07]), "mov [rdi], rax");
        assert!(!X86_64.may_fail(&[0x48, 0x89, 0xc7]), "mov rdi, rax");
        assert!(RISCV64.may_fail(&0x00b5_0023_u32.to_le_bytes()), "sb");
        assert!(RISCV64.may_fail(&[0x06, 0xe4]), "c.sdsp");
        assert!(!RISCV64.may_fail(&[0x41, 0x11]), "c.addi");
        assert!(AARCH64.may_fail(&0xa9bf_7bfd_u32.to_le_bytes()), "stp");
        assert!(!AARCH64.may_fail(&0x9100_03fd_u32.to_le_bytes()), "mov x29, sp");
    }
}
