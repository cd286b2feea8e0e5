//! What a run times: calls, locks and the time slices of tasks. [`Timing`] has the names, and is
//! stored in the recording's header. [`TimingPlan`] has the addresses, which only the plugin needs.

use crate::address::Code;
use crate::arch::Condition;
use crate::argument::Argument;
use crate::wire::{wire_enum, wire_struct, wire_with};

/// The most functions that a run traces, and the most pairs of lock functions.
pub const MAX_TIMED: usize = 64;
/// How many keys of one function get their own rows. A key is the argument that `--trace FN:argN` names.
pub const MAX_KEYS: usize = 1024;
/// How many of a function's slowest calls are stored with their stacks. The limit applies to each
/// `:argN` value, once by instructions and once by time.
pub const SLOWEST_KEPT: usize = 3;

/// A function that `--trace` names, or a pair of functions that `--lock` names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timed {
    pub name: String,
    /// The index of the argument that tells calls apart, or that is the lock.
    pub argument: Option<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Timing {
    pub traced: Vec<Timed>,
    pub locks: Vec<Timed>,
    /// Whether every call has its stack, and not only the slowest.
    pub has_all_stacks: bool,
    /// Set if times are the guest's own, in which an instruction takes 2^this nanoseconds.
    /// Otherwise they are the host's.
    pub instruction_shift: Option<u8>,
}

/// Why a function is watched. A number is an index into a list of [`Timing`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Trace(u8),
    Acquire(u8),
    Release(u8),
    /// The function switches tasks: another task may run before it returns.
    Switch,
    /// The function ends the task that enters it.
    TaskExit,
    /// The calling task may have another name afterwards, as after `exec`.
    Rename,
}

/// How a function can come to its first instruction again, within one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reentry {
    Never,
    /// By a loop of its own, which makes no new call.
    Loop,
    /// By a chain of tail calls.
    TailCall,
}

/// An instruction that ends a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Return {
    pub code: Code,
    /// The bytes that the instruction takes off the stack.
    pub pops: u32,
    pub condition: Option<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WatchedFunction {
    pub purpose: Purpose,
    pub entry: Code,
    pub argument: Option<Argument>,
    pub reentry: Reentry,
    /// The function's own returns, and those of the functions that it jumps to. They end a call
    /// that no call instruction made, such as that of a trap handler.
    pub returns: Vec<Return>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TimingPlan {
    pub functions: Vec<WatchedFunction>,
    /// Whether the code that boots each vCPU becomes its scheduler or idle loop, and so is no task.
    pub boot_becomes_idle: bool,
}

wire_struct! { Timed { name, argument } }
wire_struct! { Timing { traced, locks, has_all_stacks, instruction_shift } }
wire_enum! { Purpose { Trace(index), Acquire(index), Release(index), Switch, TaskExit, Rename } }
wire_enum! { Reentry { Never, Loop, TailCall } }
wire_with!(Condition: |it, out| out.unsigned(it.0), |input| input.unsigned().map(Self));
wire_struct! { Return { code, pops, condition } }
wire_struct! { WatchedFunction { purpose, entry, argument, reentry, returns } }
wire_struct! { TimingPlan { functions, boot_becomes_idle } }
