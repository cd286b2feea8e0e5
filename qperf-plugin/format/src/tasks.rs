//! How the plugin finds out which task runs, in a guest that has no hook to say so.

use crate::address::{Code, ModuleId};
use crate::bytes::{Decoder, Encoder, Malformed};

/// One instruction of the stack machine that evaluates `--task-id` and `--task-name`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Number(u64),
    /// Pushes the running address of this linked address of the kernel.
    KernelAddress(u64),
    /// Pushes the register that QEMU knows by this name.
    Register(String),
    /// Pushes the number of the vCPU.
    Cpu,
    /// Pushes the offset that Linux adds to the address of a per-CPU variable.
    PerCpuBase,
    /// Replaces an address by the integer of this many bytes that is stored there.
    Load(u8),
    /// If the pointer on top is null, no task runs.
    NotNull,
    Binary(Operator),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    And,
    Or,
    ShiftLeft,
    ShiftRight,
}

impl Operator {
    const ALL: [Self; 7] = {
        use Operator::*;
        [Add, Subtract, Multiply, And, Or, ShiftLeft, ShiftRight]
    };

    pub fn apply(self, left: u64, right: u64) -> u64 {
        let bits = u32::try_from(right).unwrap_or(u32::MAX);
        match self {
            Self::Add => left.wrapping_add(right),
            Self::Subtract => left.wrapping_sub(right),
            Self::Multiply => left.wrapping_mul(right),
            Self::And => left & right,
            Self::Or => left | right,
            Self::ShiftLeft => left.unbounded_shl(bits),
            Self::ShiftRight => left.unbounded_shr(bits),
        }
    }
}

/// The programs that read the running task from a kernel's variables. At most one is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reading {
    pub kernel: ModuleId,
    /// These steps leave the task's id on the stack.
    pub id: Vec<Step>,
    /// These steps leave the address of the task's name, and then the name's greatest length.
    pub name: Vec<Step>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TaskPlan {
    pub reading: Option<Reading>,
    /// The entries of functions after which another task runs, or the same under another name.
    pub switches: Vec<Code>,
    /// Where `switches` return. Without a `reading`, the stack pointer there tells tasks apart.
    pub returns: Vec<Code>,
}

impl TaskPlan {
    pub(crate) fn encode(&self, out: &mut Encoder) {
        out.list(self.reading.as_slice(), |out, reading| {
            out.unsigned(reading.kernel.0);
            out.list(&reading.id, |out, step| step.encode(out));
            out.list(&reading.name, |out, step| step.encode(out));
        });
        out.list(&self.switches, |out, code| code.encode(out));
        out.list(&self.returns, |out, code| code.encode(out));
    }

    pub(crate) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        let reading = input.list(|input| {
            let kernel = ModuleId(input.unsigned()?);
            Ok(Reading { kernel, id: input.list(Step::decode)?, name: input.list(Step::decode)? })
        });
        Ok(Self {
            reading: reading?.pop(),
            switches: input.list(Code::decode)?,
            returns: input.list(Code::decode)?,
        })
    }
}

impl Step {
    fn encode(&self, out: &mut Encoder) {
        let (kind, number, text): (u8, _, _) = match *self {
            Self::Number(number) => (0, number, ""),
            Self::KernelAddress(address) => (1, address, ""),
            Self::Register(ref name) => (2, 0, name.as_str()),
            Self::Cpu => (3, 0, ""),
            Self::PerCpuBase => (4, 0, ""),
            Self::Load(size) => (5, size.into(), ""),
            Self::NotNull => (6, 0, ""),
            Self::Binary(operator) => (7, operator as u64, ""),
        };
        out.unsigned(kind);
        out.unsigned(number);
        out.bytes(text);
    }

    fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        Ok(match (input.unsigned::<u8>()?, input.unsigned()?, input.text()?) {
            (0, number, _) => Self::Number(number),
            (1, address, _) => Self::KernelAddress(address),
            (2, _, name) => Self::Register(name),
            (3, ..) => Self::Cpu,
            (4, ..) => Self::PerCpuBase,
            (5, size @ 1..9, _) => Self::Load(size as u8),
            (6, ..) => Self::NotNull,
            (7, index, _) => Self::Binary(*Operator::ALL.get(index as usize).ok_or(Malformed)?),
            _ => return Err(Malformed),
        })
    }
}
