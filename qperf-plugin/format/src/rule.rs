//! Unwind rules: how to get from one stack frame to its caller, simply enough to run inside QEMU.

use crate::bytes::{Decoder, Encoder, Malformed};

/// A register in DWARF's numbering, or one of the pseudo-registers below.
pub type Register = u8;

/// The register in which the processor leaves the interrupted address.
pub const TRAP_PC: Register = 32;
/// The result of the same rule's `sp`.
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

impl Entry {
    pub(crate) const ALL: [Self; 3] = [Self::Call, Self::Trap, Self::Root];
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
    /// The caller's value of the register that [`crate::arch::Arch::spare`] names.
    pub spare: Option<Value>,
    /// The code is a fragment that a compiler shares between functions, and keeps their registers.
    pub is_helper: bool,
    /// The caller's frame may be on another stack, far from this one.
    pub switches_stack: bool,
    /// The rule was derived from the instructions, and not stated by the toolchain.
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
            spare: None,
            is_helper: false,
            switches_stack: false,
            derived: false,
        }
    }

    /// Every value that the rule recovers.
    pub fn values_mut(&mut self) -> [&mut Option<Value>; 6] {
        let Self { sp, pc, fp, link, user_sp, spare, .. } = self;
        [sp, pc, fp, link, user_sp, spare]
    }

    /// Whether the rule describes an ordinary function's frame, and not trap entry code.
    pub fn is_of_function(&self) -> bool {
        self.entry != Entry::Trap && self.sp.is_some()
    }

    pub(crate) fn encode(&self, out: &mut Encoder) {
        out.unsigned(self.entry as u8);
        out.unsigned(self.switches_stack);
        out.unsigned(self.derived);
        out.unsigned(self.is_helper);
        for value in [self.sp, self.pc, self.fp, self.link, self.user_sp, self.spare] {
            out.optional(value.map(|value| value.base));
            if let Some(value) = value {
                out.signed(value.offset);
                out.optional(value.load.map(i32::cast_unsigned));
            }
        }
    }

    pub(crate) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        let entry = input.one_of(&Entry::ALL)?;
        let (switches_stack, derived, is_helper) = (input.flag()?, input.flag()?, input.flag()?);
        let mut rule = Self { switches_stack, derived, is_helper, ..Self::blank(entry) };
        for value in rule.values_mut() {
            let Some(base) = input.optional()? else { continue };
            let offset = input.signed()?;
            *value = Some(Value { base, offset, load: input.optional()?.map(u32::cast_signed) });
        }
        Ok(rule)
    }
}
