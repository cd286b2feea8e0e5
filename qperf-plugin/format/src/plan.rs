//! The plan tells the plugin what to do in one run. The harness writes it to the file that the
//! plugin's `plan=` argument names. Only the harness's own plugin reads it, so it has no version.

use std::path::PathBuf;

use crate::address::Code;
use crate::argument::Argument;
use crate::event::EventId;
use crate::memory::Allocator;
use crate::recording::Module;
use crate::settings::Settings;
use crate::tasks::TaskPlan;
use crate::timing::{Purpose, TimingPlan};
use crate::window::{LinePatterns, WindowSpec};
use crate::wire::{wire_enum, wire_struct, wire_with};

/// The most files of guest code that the plugin can be given, at the start and later together.
pub const MAX_MODULES: usize = 4096;

/// A file of guest code, and the path of the [`CodeMap`](crate::code_map::CodeMap) made from it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModuleFile {
    pub module: Module,
    pub code_map: PathBuf,
}

/// A jump from inside a function to its first instruction, which must not be counted as a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BackJump {
    pub jump: Code,
    /// The instruction that runs if the jump is not taken.
    pub next: Code,
}

/// The function of an event `call:FN`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CalledFunction {
    pub event: EventId,
    /// The first instruction of each function of that name.
    pub entries: Vec<Code>,
    /// The argument whose value is the weight of each call.
    pub weight: Option<Argument>,
    pub back_jumps: Vec<BackJump>,
}

/// A function that `--bench` names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BenchFunction {
    pub name: String,
    pub entry: Code,
    /// The bytes that the function's return takes off the stack, if it has a return of its own.
    pub pops: Option<u32>,
}

/// The guest time that `--stop-after` gives the workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deadline {
    pub nanos: u64,
    /// An instruction takes 2^this nanoseconds.
    pub instruction_shift: u8,
}

/// What one connection of the [link](crate::link) is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// The harness sends commands, which a thread of the plugin carries out.
    Commands,
    /// A vCPU sends questions, which a thread of the harness answers.
    Questions,
    /// A vCPU of a deterministic run stops and waits while the harness's main thread acts.
    SyncPoints,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// The part of the plan that is also stored in the recording.
    pub settings: Settings,
    /// A module's id is its index here.
    pub modules: Vec<ModuleFile>,
    /// Whether the harness knows of files beyond `modules`, for which the plugin may ask.
    pub has_more_files: bool,
    pub called_functions: Vec<CalledFunction>,
    pub window: WindowSpec,
    /// The back jumps of the functions that `--start-at` and `--stop-at` name.
    pub start_back_jumps: Vec<BackJump>,
    pub stop_back_jumps: Vec<BackJump>,
    pub deadline: Option<Deadline>,
    pub bench_functions: Vec<BenchFunction>,
    pub bench_lines: Option<LinePatterns>,
    pub tasks: TaskPlan,
    pub timing: TimingPlan,
    pub allocators: Vec<Allocator>,
    pub recording: PathBuf,
    /// The file that QEMU writes the console to.
    pub console: PathBuf,
    /// The harness's socket, and the channels that the plugin opens on it.
    pub socket: PathBuf,
    pub channels: Vec<Channel>,
    /// Whether the user starts and stops sampling while the guest runs.
    pub is_live: bool,
    /// Whether the harness stops and continues the guest after each pause and resume. QEMU then calls
    /// the plugin on each vCPU's thread, so a paused plugin needs no instrumentation at all.
    pub wakes_vcpus: bool,
    /// Whether only a block's last instruction can reach a device. When another instruction tries
    /// to, QEMU runs it again as a block of its own. Releases before 8.2 do so only under `-icount`.
    pub devices_end_blocks: bool,
    /// Whether QEMU may hang if the plugin watches the accesses of certain x86 instructions.
    pub hangs_in_page_walks: bool,
}

impl Plan {
    /// Whether the run is timed, and no function is known in which all its tasks switch.
    pub fn needs_stacks_for_switches(&self) -> bool {
        self.settings.timing.is_some()
            && self.timing.functions.iter().all(|it| it.purpose != Purpose::Switch)
    }
}

wire_struct! { ModuleFile { module, code_map } }
wire_struct! { BackJump { jump, next } }
wire_struct! { CalledFunction { event, entries, weight, back_jumps } }
wire_struct! { BenchFunction { name, entry, pops } }
wire_struct! { Deadline { nanos, instruction_shift } }
wire_enum! { Channel { Commands, Questions, SyncPoints } }
wire_struct! { Plan {
    settings, modules, has_more_files, called_functions, window, start_back_jumps, stop_back_jumps,
        deadline, bench_functions, bench_lines,
    tasks, timing, allocators, recording, console, socket, channels, is_live, wakes_vcpus, devices_end_blocks,
    hangs_in_page_walks
} }

wire_with!(
    Module: |module, out| out.extensible(|out| module.encode(out)),
    |input| Module::decode(&mut input.extensible()?)
);
