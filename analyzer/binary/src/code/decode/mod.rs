//! Instructions reduced to what matters for unwinding: where pointers go, and where control goes.

mod aarch64;
mod loongarch;
mod riscv;
mod thumb;
mod x86;

use qperf_format::arch::{self, Arch};
use qperf_format::rule::{Register, TRAP_PC};

/// Loads and stores are of a whole address; narrower loads clobber.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Add {
        to: Register,
        from: Register,
        offset: i32,
    },
    /// `to = from + other * scale`
    AddScaled {
        to: Register,
        from: Register,
        other: Register,
        scale: i32,
    },
    Set {
        to: Register,
        value: i32,
    },
    Load {
        to: Register,
        base: Register,
        offset: i32,
    },
    Store {
        from: Register,
        base: Register,
        offset: i32,
    },
    Clobber(Register),
}

impl Effect {
    pub fn target(self) -> Option<Register> {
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

    fn copy(to: Register, from: Register) -> Self {
        Self::Add { to, from, offset: 0 }
    }

    fn bump(register: Register, offset: i32) -> Self {
        Self::Add { to: register, from: register, offset }
    }

    fn transfer(is_load: bool, register: Register, base: Register, offset: i32) -> Self {
        match is_load {
            true => Self::Load { to: register, base, offset },
            false => Self::Store { from: register, base, offset },
        }
    }
}

/// What happens after the effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Call(Option<u64>),
    Jump(u64),
    Branch(u64),
    /// A jump to a computed address.
    Indirect,
    /// To the address in this register.
    Return(Register),
    TrapReturn,
    Stop,
}

/// Decodes the first instruction of some code at an address. It appends the effects, and gives
/// the length and the flow, or `None` if the code is too short.
pub type Decoder = fn(&[u8], u64, &mut Vec<Effect>) -> Option<(usize, Flow)>;

pub fn decoder(arch: &Arch) -> Decoder {
    let decoders: [(&Arch, Decoder); arch::ALL.len()] = [
        (&arch::RISCV64, riscv::decode::<8>),
        (&arch::RISCV32, riscv::decode::<4>),
        (&arch::AARCH64, aarch64::decode),
        (&arch::X86_64, x86::decode),
        (&arch::LOONGARCH64, loongarch::decode),
        (&arch::CORTEX_M, thumb::decode),
    ];
    decoders.into_iter().find(|&(known, _)| known == arch).expect("one for each architecture").1
}

/// An instruction's bits.
#[derive(Clone, Copy)]
struct Bits(u32);

impl Bits {
    fn word(code: &[u8]) -> Option<Self> {
        Some(Self(u32::from_le_bytes(*code.first_chunk()?)))
    }

    fn half(code: &[u8]) -> Option<Self> {
        Some(Self(u16::from_le_bytes(*code.first_chunk()?).into()))
    }

    fn is(self, mask: u32, value: u32) -> bool {
        self.0 & mask == value
    }

    /// Bits `high` down to `low`, as manuals write them.
    fn field(self, high: u32, low: u32) -> u32 {
        self.0 << (31 - high) >> (31 - high + low)
    }

    fn bit(self, position: u32) -> bool {
        self.field(position, position) == 1
    }

    fn register(self, high: u32, low: u32) -> Register {
        self.field(high, low) as Register
    }

    /// Fields joined from the most significant on.
    fn unsigned(self, fields: &[(u32, u32)]) -> i32 {
        fields
            .iter()
            .fold(0, |value, &(high, low)| value << (high - low + 1) | self.field(high, low))
            as i32
    }

    fn signed(self, fields: &[(u32, u32)]) -> i32 {
        let spare = 32 - fields.iter().map(|(high, low)| high - low + 1).sum::<u32>();
        self.unsigned(fields) << spare >> spare
    }
}

fn relative(address: u64, distance: impl Into<i64>) -> u64 {
    address.wrapping_add_signed(distance.into())
}
