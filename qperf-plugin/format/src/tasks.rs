//! How the plugin finds out which task runs, in a guest that does not call the task-switch hook.

use crate::address::{Code, ModuleId};
use crate::wire::{wire_enum, wire_struct};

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

/// The stack machine's programs that read the running task from a kernel. One of the first two has steps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reading {
    pub kernel: ModuleId,
    /// These steps leave the task's id on the stack.
    pub id: Vec<Step>,
    /// These steps leave the address of the task's name, and then the name's greatest length.
    pub name: Vec<Step>,
    /// Under `--memory`, these leave the lowest address of the task's stack, and its size.
    pub stack_start: Vec<Step>,
    pub stack_size: Vec<Step>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TaskPlan {
    pub reading: Option<Reading>,
    /// The first instructions of the functions that switch tasks or rename the running one.
    pub switches: Vec<Code>,
    /// Where those functions return. Without a `reading`, the stack pointer there names the task.
    pub returns: Vec<Code>,
    /// Whether the kernel is known to give each task a stack of its own.
    pub has_stacks: bool,
}

wire_enum! { Operator { Add, Subtract, Multiply, And, Or, ShiftLeft, ShiftRight } }
wire_enum! { Step {
    Number(number), KernelAddress(address), Register(name), Cpu, PerCpuBase, Load(size), NotNull,
    Binary(operator)
} }
wire_struct! { Reading { kernel, id, name, stack_start, stack_size } }
wire_struct! { TaskPlan { reading, switches, returns, has_stacks } }
