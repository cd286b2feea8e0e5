//! An instruction reduced to what matters for unwinding: where pointers go, and where control goes.

use qperf_format::rule::{Register, TRAP_PC};

/// One step of what an instruction does to the general registers and to memory.
///
/// Only values as wide as an address are followed. Any other write to a register is a `Clobber`,
/// and any other write to memory is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// `to = from + offset`
    Add { to: Register, from: Register, offset: i32 },
    /// `to = from + other * scale`
    AddScaled { to: Register, from: Register, other: Register, scale: i32 },
    /// `to = value`
    Set { to: Register, value: i32 },
    /// `to = memory[base + offset]`
    Load { to: Register, base: Register, offset: i32 },
    /// `memory[base + offset] = from`
    Store { from: Register, base: Register, offset: i32 },
    /// The register gets a value that is not followed.
    Clobber(Register),
}

impl Effect {
    /// The register that the effect writes.
    pub fn written(self) -> Option<Register> {
        match self {
            Self::Add { to, .. }
            | Self::AddScaled { to, .. }
            | Self::Set { to, .. }
            | Self::Load { to, .. }
            | Self::Clobber(to) => Some(to),
            Self::Store { .. } => None,
        }
    }

    pub fn reads_trap_pc(self) -> bool {
        matches!(self, Self::Add { from: TRAP_PC, .. })
    }

    pub(crate) fn copy(to: Register, from: Register) -> Self {
        Self::Add { to, from, offset: 0 }
    }

    pub(crate) fn bump(register: Register, offset: i32) -> Self {
        Self::Add { to: register, from: register, offset }
    }

    pub(crate) fn transfer(is_load: bool, register: Register, base: Register, offset: i32) -> Self {
        match is_load {
            true => Self::Load { to: register, base, offset },
            false => Self::Store { from: register, base, offset },
        }
    }
}

/// Where control goes once the effects are done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// A call, with its target if that is fixed. The write of the return address is not an effect.
    Call(Option<u64>),
    Jump(u64),
    /// A jump that may also go on to the next instruction.
    Branch(u64),
    /// A jump to a computed address.
    Indirect,
    /// A jump to a computed address that may also go on to the next instruction.
    MaybeIndirect,
    /// A return to the address in this register.
    Return(Register),
    /// A return to the interrupted code, at the address in `TRAP_PC`.
    TrapReturn,
    /// An instruction that always traps, which compilers put in unreachable places.
    Stop,
}

impl Flow {
    pub fn is_computed_jump(self) -> bool {
        matches!(self, Self::Indirect | Self::MaybeIndirect)
    }
}

/// Decodes the first instruction of some code at an address, and appends its effects. Returns the
/// instruction's length and flow, or `None` if the code is too short.
pub type Decoder = fn(&[u8], u64, &mut Vec<Effect>) -> Option<(usize, Flow)>;
