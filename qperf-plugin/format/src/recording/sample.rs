//! A sample is the stack of one vCPU at one moment, with its weight in one or more events.

use crate::address::Location;
use crate::arch::Mode;
use crate::event::EventId;

/// Why a stack has no more frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WalkEnd {
    /// The last frame has no caller.
    #[default]
    Root,
    /// No stack walk was asked for, or this QEMU allows none.
    NotWalked,
    /// The sample is in code that belongs to no known file.
    UnknownCode,
    /// The last frame was entered by a trap from code that belongs to no known file.
    TrapFromUnknownCode,
    /// The last frame was entered by a trap, and what it interrupted cannot be recovered.
    TrapStateLost,
    DepthLimit,
    NoRule,
    /// The next frame would be unaligned, below this one, far from it or unmapped.
    BadStack,
    /// The return address does not follow a call in any known file.
    BadReturnAddress,
}

impl WalkEnd {
    /// In the order of their numbers in a recording.
    pub const ALL: [Self; 9] = [
        Self::Root,
        Self::NotWalked,
        Self::UnknownCode,
        Self::TrapFromUnknownCode,
        Self::TrapStateLost,
        Self::DepthLimit,
        Self::NoRule,
        Self::BadStack,
        Self::BadReturnAddress,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Root => "root",
            Self::NotWalked => "not_walked",
            Self::UnknownCode => "unknown_code",
            Self::TrapFromUnknownCode => "trap_from_unknown_code",
            Self::TrapStateLost => "trap_state_lost",
            Self::DepthLimit => "depth_limit",
            Self::NoRule => "no_rule",
            Self::BadStack => "bad_stack",
            Self::BadReturnAddress => "bad_return_address",
        }
    }
}

/// How far the run had got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    /// Host time since the guest's first instruction.
    pub micros: u64,
    /// The instructions that the vCPU had run, with those of all vCPUs that share its host thread.
    /// This is zero in a run that does not count instructions.
    pub instructions: u64,
    /// Bytes written to the console.
    pub console: u64,
    /// How many [`Mark`](super::Mark)s had been recorded.
    pub marks: u64,
}

/// The task that a vCPU runs, by whichever source named it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Task {
    /// As the guest's task-switch hook last stated it.
    Stated { id: u64, name: String },
    /// The root of the user page table.
    AddressSpace(u64),
    /// As the kernel's own data has it, or numbered by its stack. The name may be empty.
    Observed { id: Option<u64>, name: String, address_space: Option<u64> },
    /// The kernel's pointer to the current task is null, as in a scheduler's own loop.
    Nobody,
}

impl Task {
    pub fn id(&self) -> Option<u64> {
        match *self {
            Self::Stated { id, .. } => Some(id),
            Self::Observed { id, .. } => id,
            Self::AddressSpace(_) | Self::Nobody => None,
        }
    }

    /// The task without the page tables that were active when it was read.
    pub fn in_any_address_space(self) -> Self {
        match self {
            Self::Observed { id, name, .. } => Self::Observed { id, name, address_space: None },
            task => task,
        }
    }
}

/// The label of a sample of a halted vCPU.
pub const IDLE: &str = "idle";
/// The label of time that QEMU spent translating the sampled code.
pub const TRANSLATING: &str = "translating";
/// The label of time in which a vCPU neither ran nor was halted. The sample's stack means nothing.
pub const STALLED: &str = "stalled";

/// How much of one event a sample stands for, in the event's unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    pub event: EventId,
    pub weight: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    pub moment: Moment,
    pub cpu: Option<u32>,
    pub mode: Mode,
    pub task: Option<Task>,
    /// One for each event that this is a sample of.
    pub values: Vec<Value>,
    /// The label, if any: what happened on top of the stack, such as `device pl011`.
    pub label: String,
    pub end: WalkEnd,
    /// The host time that the plugin spent on taking the sample.
    pub cost_nanos: u32,
    /// Leaf first.
    pub stack: Vec<Location>,
}
