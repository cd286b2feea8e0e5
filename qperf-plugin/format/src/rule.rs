//! Unwind rules: how to get from one stack frame to its caller, simply enough to run inside QEMU.

use crate::wire::{wire_enum, wire_struct};

/// A register in DWARF's numbering, or one of the pseudo-registers below.
pub type Register = u8;

/// The register in which the processor leaves the interrupted address.
pub const TRAP_PC: Register = 32;
/// The caller's stack pointer, as the same rule's `sp` gives it.
pub const CALLER_SP: Register = 33;
/// The stack pointer of user mode, on architectures that bank it.
pub const USER_SP: Register = 34;
/// The link register of user mode, on architectures that bank it.
pub const USER_LINK: Register = 35;
/// The register that selects the page tables. No rule is based on it.
pub const PAGE_TABLES: Register = 36;
/// How many registers there are, pseudo-registers included.
pub const REGISTERS: usize = 37;

/// `base + offset`, or with a load, `memory[base + offset] + addend`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    pub base: Register,
    pub offset: i32,
    /// The addend, if the value is loaded from memory.
    pub load: Option<i32>,
}

impl Value {
    pub const fn register(base: Register) -> Self {
        Self::sum(base, 0)
    }

    pub const fn sum(base: Register, offset: i32) -> Self {
        Self { base, offset, load: None }
    }

    pub const fn stored_at(base: Register, offset: i32) -> Self {
        Self { base, offset, load: Some(0) }
    }
}

/// How the code that a rule covers was entered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Entry {
    /// A call entered the code, so `pc` is a return address.
    Call,
    /// A trap entered the code, so `pc` is the instruction that was about to run.
    Trap,
    /// The code has no caller to return to, so the stack ends here.
    Root,
}

/// The caller's registers in terms of this frame's. `None` is a value that cannot be recovered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rule {
    pub entry: Entry,
    pub sp: Option<Value>,
    pub pc: Option<Value>,
    pub fp: Option<Value>,
    /// The interrupted code's link register, for a trap.
    pub link: Option<Value>,
    /// The stack pointer of an interrupted user program, on architectures that keep it apart.
    pub user_sp: Option<Value>,
    /// The caller's value of one more register that some architectures need for unwinding: Thumb's
    /// frame pointer `r7` on 32-bit Arm, or the alternate link register `t0` on RISC-V.
    pub extra: Option<Value>,
    /// Whether the code is a helper: a fragment that a compiler shares between functions, such as
    /// `__riscv_save_0`. The function's other registers are still live while a helper runs.
    pub is_helper: bool,
    /// Whether the caller's frame may be on another stack, far from this one.
    pub switches_stack: bool,
    /// Whether qperf derived the rule from the instructions, and not from the file's unwind tables.
    pub derived: bool,
}

impl Rule {
    /// A rule that recovers nothing.
    pub const fn blank(entry: Entry) -> Self {
        Self {
            entry,
            sp: None,
            pc: None,
            fp: None,
            link: None,
            user_sp: None,
            extra: None,
            is_helper: false,
            switches_stack: false,
            derived: false,
        }
    }

    /// The rule's field for each register, so that a caller can rewrite them all alike.
    pub fn values_mut(&mut self) -> [&mut Option<Value>; 6] {
        let Self { sp, pc, fp, link, user_sp, extra, .. } = self;
        [sp, pc, fp, link, user_sp, extra]
    }

    /// Whether the rule describes an ordinary function's frame, and not trap entry code.
    pub fn is_of_function(&self) -> bool {
        self.entry != Entry::Trap && self.sp.is_some()
    }
}

wire_struct! { Value { base, offset, load } }
wire_enum! { Entry { Call, Trap, Root } }
wire_struct! { Rule { entry, sp, pc, fp, link, user_sp, extra, is_helper, switches_stack, derived } }
