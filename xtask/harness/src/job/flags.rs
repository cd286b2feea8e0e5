//! The table of settings. Each field under [`Settings`] is a key of `qperf.toml`, and each field under
//! [`RecordFlags`] is also a flag of the same name. A field's doc comment is its help.
//!
//! A setting's properties stand beside it, as the clap groups that it is in. Code that treats some
//! settings differently from others asks for a property, and so keeps no list of names.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, value_parser};
use qperf_analyzer::internal::run::{Trigger, Workload};
use qperf_analyzer::{ElfArgument, Options};
use qperf_format::arch::{self, Arch};
use qperf_format::cache::Geometry;
use qperf_format::event::{EventKind, EventSpec, MAX_FREQUENCY, MAX_PERIOD, argument_index};
use qperf_format::phase::Phase;
use qperf_format::settings::{Callchain, MAX_DEPTH};
use regex::{Regex, bytes};

use super::allocator::AllocatorFlag;
use super::cache::{CycleWeight, geometry};
use super::script::Answer;
use super::timed::{LockFlag, TraceFlag};
use super::values::{
    console_text, guest_time, line_pattern, one_of, output_pattern, schedule_count, seconds,
    shell_line, workload,
};

/// The flag adds to the list in `qperf.toml`. Any other flag replaces what the file has.
pub const ADDS: &str = "qperf: adds";
/// The value is the path of a file or a folder.
pub const PATH: &str = "qperf: path";
/// The value is a word of QEMU's or a launcher's command line, which may be or contain a path.
pub const WORD: &str = "qperf: word";
/// The setting says where the workload starts or stops.
pub const BOUNDARY: &str = "qperf: boundary";

// The other properties are for comparing two commits, each of which has its own `qperf.toml`.

/// The setting says how the kernel is built or booted.
pub const BUILD: &str = "qperf: build";
/// The setting says how the kernel behaves, such as which prompt it prints.
pub const BEHAVIOR: &str = "qperf: behavior";
/// The setting names the kernel's own files, functions or fields.
pub const NAMING: &str = "qperf: naming";
/// The setting is part of QEMU's command line, so a `command` may supply it instead.
pub const BOARD: &str = "qperf: board";
/// Changing the setting cannot hide a regression, as with a time limit.
pub const HARMLESS: &str = "qperf: harmless";

/// Declares the properties as clap groups, each of which allows several of its flags at once.
pub fn property_groups() -> [ArgGroup; 8] {
    [ADDS, PATH, WORD, BUILD, BEHAVIOR, NAMING, BOARD, HARMLESS]
        .map(|property| ArgGroup::new(property).multiple(true))
}

#[derive(Args)]
pub struct Settings {
    /// A shell command that builds the kernel
    #[arg(long, group = BUILD)]
    pub build: Option<String>,

    /// Files that git ignores, which the build of any other commit gets too
    #[arg(long, group = HARMLESS)]
    pub include: Vec<PathBuf>,
    /// Names and commands, which are typed in turn; each is a benchmark
    #[arg(long, value_parser = workload, conflicts_with_all = ["shell_init_cmd", "start_marker", "start_at", "stop_marker", "stop_at", "stop_after", "stop_count"])]
    pub workloads: Vec<Workload>,

    #[command(flatten)]
    pub flags: RecordFlags,

    #[command(flatten)]
    pub options: Options,
}

/// The analyzer declares its own [`Options`]. These only choose what is shown, and are [`HARMLESS`].
pub const DISPLAY_OPTIONS: [&str; 4] = ["focus", "category", "top", "min_percent"];

#[derive(Clone, Debug, Args)]
pub struct RecordFlags {
    #[command(flatten, next_help_heading = "Guest")]
    pub guest: GuestFlags,
    #[command(flatten, next_help_heading = "Phases")]
    pub phases: PhaseFlags,
    #[command(flatten)]
    pub cutoff: CutoffFlags,
    #[command(flatten)]
    pub session: SessionFlags,
    #[command(flatten)]
    pub bench: BenchFlags,
    #[command(flatten, next_help_heading = "Sampling")]
    pub sampling: SamplingFlags,
}

#[derive(Clone, Debug, Default, Args)]
pub struct GuestFlags {
    /// The kernel; repeat it for firmware
    #[arg(long, value_name = "PATH[@ADDR]", groups = [PATH, BUILD])]
    pub elf: Vec<ElfArgument>,

    /// Search this folder for the modules and programs that run; repeatable
    #[arg(long, value_name = "DIR", groups = [PATH, ADDS, NAMING])]
    pub symbols: Vec<PathBuf>,

    /// Boot this file in place of the first ELF
    #[arg(long, value_name = "PATH", groups = [PATH, BUILD], conflicts_with = "command", hide_short_help = true)]
    pub image: Option<PathBuf>,

    /// The guest's architecture [default: the ELF's]
    #[arg(long, hide_short_help = true, value_parser = one_of(arch::ALL, |arch| arch.name))]
    pub arch: Option<&'static Arch>,

    /// The number of vCPUs, in place of any in the command
    #[arg(long, value_name = "N", group = BOARD, hide_short_help = true, value_parser = value_parser!(u32).range(1..))]
    pub smp: Option<u32>,

    /// The QEMU to run, also in place of the one that your command starts [default: qemu-system-ARCH]
    #[arg(long, value_name = "PATH", groups = [WORD, BOARD], hide_short_help = true)]
    pub qemu: Option<PathBuf>,

    /// One more for QEMU, such as "-m 2G"
    #[arg(long, value_name = "ARG", groups = [WORD, ADDS, BUILD], allow_hyphen_values = true)]
    pub qemu_arg: Vec<String>,

    /// Where the running task's name is, as in cpus[$cpu].proc->name
    #[arg(long, value_name = "EXPR", group = NAMING, hide_short_help = true)]
    pub task_name: Option<String>,

    /// Where the running task's number is, or a pointer to the task
    #[arg(long, value_name = "EXPR", group = NAMING, hide_short_help = true)]
    pub task_id: Option<String>,

    /// The function that switches tasks; repeatable
    #[arg(long, value_name = "FN", group = NAMING, hide_short_help = true)]
    pub switch_at: Vec<String>,

    /// QEMU's command line, or one that runs QEMU
    #[arg(last = true, value_name = "COMMAND", groups = [WORD, BUILD])]
    pub command: Vec<String>,
}

#[derive(Clone, Debug, Args)]
#[group(id = BOUNDARY)]
pub struct PhaseFlags {
    /// Console text that opens the workload
    #[arg(long, value_name = "TEXT", value_parser = console_text, allow_hyphen_values = true, conflicts_with = "start_at")]
    pub start_marker: Option<String>,

    /// Console text that closes the workload
    #[arg(long, value_name = "TEXT", value_parser = console_text, allow_hyphen_values = true, conflicts_with = "stop_at")]
    pub stop_marker: Option<String>,

    /// The function whose first entry opens the workload
    #[arg(long, value_name = "FN")]
    pub start_at: Option<String>,

    /// The function whose next entry closes the workload
    #[arg(long, value_name = "FN")]
    pub stop_at: Option<String>,
}

#[derive(Clone, Debug, Args)]
pub struct CutoffFlags {
    /// Close the workload after this much of the guest's time, such as 2s; makes the run deterministic
    #[arg(long, value_name = "TIME", group = BOUNDARY, value_parser = guest_time, conflicts_with_all = ["stop_marker", "stop_at", "stop_count"], hide_short_help = true)]
    pub stop_after: Option<Duration>,
    /// Close the workload at the Nth entry of --stop-at
    #[arg(long, value_name = "N", group = BOUNDARY, value_parser = value_parser!(u64).range(1..=i64::MAX as u64), conflicts_with = "stop_marker", hide_short_help = true)]
    pub stop_count: Option<u64>,
}

#[derive(Clone, Debug, Args)]
pub struct BenchFlags {
    /// Each function that matches is a benchmark; repeatable
    #[arg(long, value_name = "GLOB")]
    pub bench: Vec<String>,
    /// Console text that starts a benchmark; it may have the groups name, amount and unit
    #[arg(long, value_name = "REGEX", value_parser = line_pattern, allow_hyphen_values = true, hide_short_help = true)]
    pub bench_start: Option<String>,
    /// Console text that stops a benchmark; without --bench-start, the next starts after its line
    #[arg(long, value_name = "REGEX", value_parser = line_pattern, allow_hyphen_values = true, hide_short_help = true)]
    pub bench_stop: Option<String>,
}

#[derive(Clone, Debug, Args)]
pub struct SessionFlags {
    /// The prompt at which to type a command
    #[arg(long, value_name = "TEXT", group = BEHAVIOR, value_parser = console_text, allow_hyphen_values = true)]
    pub shell_prefix: Option<String>,

    /// The command to type
    #[arg(long, visible_alias = "workload", value_name = "CMD", value_parser = shell_line)]
    pub shell_init_cmd: Option<String>,

    /// A command to type first, as part of boot; repeat it for more
    #[arg(long, value_name = "CMD", value_parser = shell_line, hide_short_help = true)]
    pub setup: Vec<String>,

    /// Type TEXT and Enter when PROMPT appears, as for a login; end TEXT with \c for no Enter
    #[arg(long, value_name = "PROMPT=TEXT", group = BEHAVIOR, allow_hyphen_values = true, hide_short_help = true)]
    pub answer: Vec<Answer>,

    /// The guest's time limit, or 0 for none [default: 300]
    #[arg(long, value_name = "SECONDS", group = HARMLESS, value_parser = seconds)]
    pub timeout: Option<Duration>,

    /// The longest that the workload may stay open
    #[arg(long, value_name = "SECONDS", group = HARMLESS, value_parser = seconds, hide_short_help = true)]
    pub workload_timeout: Option<Duration>,

    /// How long the guest runs on after the workload [default: 3, or 0 after --stop-after or --stop-count]
    #[arg(long, value_name = "SECONDS", group = HARMLESS, value_parser = seconds, hide_short_help = true)]
    pub post_timeout: Option<Duration>,

    /// A console line that means the guest failed; "" for none [default: panics, crashes, failed tests]
    #[arg(long, value_name = "REGEX", hide_short_help = true)]
    pub fail_on: Option<Regex>,

    /// What the workload's output must match
    #[arg(long, value_name = "REGEX", value_parser = output_pattern, allow_hyphen_values = true, hide_short_help = true)]
    pub expect: Option<bytes::Regex>,

    /// The status with which the guest must end QEMU, or else a typed command; a power-off is 0
    #[arg(long, value_name = "N", group = BEHAVIOR, hide_short_help = true)]
    pub guest_status: Option<u8>,
}

#[derive(Clone, Debug, Args)]
pub struct SamplingFlags {
    /// instructions (default), cycles, wall, or see `events`; repeatable
    #[arg(long, value_name = "NAME", long_help = event_help())]
    pub event: Vec<EventSpec>,

    /// Time every call of FN, by an argument if one is named; repeatable
    #[arg(long = "trace", value_name = "FN[:argN]")]
    pub traces: Vec<TraceFlag>,

    /// Time the waits and holds of these functions' locks; repeatable
    #[arg(long = "lock", value_name = "ACQUIRE,RELEASE", hide_short_help = true)]
    pub locks: Vec<LockFlag>,

    /// Sample host time, this many times a second
    #[arg(long, value_name = "HZ", hide_short_help = true, conflicts_with = "period", value_parser = value_parser!(u64).range(1..=MAX_FREQUENCY))]
    pub freq: Option<u64>,

    /// Weigh each call by an argument, such as arg0
    #[arg(long, value_name = "ARG", hide_short_help = true, value_parser = argument_index)]
    pub weight: Option<u8>,

    /// Events per sample [default: 100000 instructions, or every access or call]
    #[arg(long, value_name = "N", group = HARMLESS, value_parser = value_parser!(u64).range(1..=MAX_PERIOD))]
    pub period: Option<u64>,

    /// How stacks are walked
    #[arg(long, value_name = "HOW", default_value = "auto", hide_short_help = true, value_parser = one_of(Callchain::ALL, Callchain::name))]
    pub callchain: Callchain,

    /// The most frames in a stack
    #[arg(long, value_name = "N", default_value_t = 256, group = HARMLESS, hide_short_help = true, value_parser = value_parser!(u32).range(1..=i64::from(MAX_DEPTH)))]
    pub max_depth: u32,

    /// Make the run repeatable, instruction for instruction
    #[arg(long)]
    pub deterministic: bool,

    /// Make N deterministic runs, each shifted in its own way; their spread is the error in diff and check
    #[arg(long, value_name = "N", group = HARMLESS, hide_short_help = true, value_parser = schedule_count)]
    pub schedules: Option<u32>,

    /// Count every instruction and function entry, as well as sampling
    #[arg(long)]
    pub exact: bool,

    /// Measure each stack's depth, and the heap's peak and leaks
    #[arg(long)]
    pub memory: bool,

    /// An allocator that is not known, for --memory, or none to turn the known ones off; repeatable
    #[arg(long = "allocator", value_name = "ALLOC:argN,FREE", hide_short_help = true)]
    pub allocators: Vec<AllocatorFlag>,

    /// Record this phase alone, and let the others run at full speed
    #[arg(long, value_name = "PHASE", hide_short_help = true, value_parser = one_of(Phase::ALL, Phase::name))]
    pub only: Option<Phase>,

    /// The model's l1i, l1d or ll, as in l1d=32K:8:64, or its TLB as entries, ways and page, as in tlb=512:4:4K; repeatable
    #[arg(long = "cache", value_name = "LEVEL=SIZE:WAYS:LINE", group = ADDS, value_delimiter = ',', value_parser = geometry, hide_short_help = true)]
    pub cache_levels: Vec<Geometry>,

    /// The cycles of an instruction or of a miss, as in ll-miss=200; repeatable
    #[arg(long, value_name = "EVENT=N", group = ADDS, value_delimiter = ',', hide_short_help = true)]
    pub cycle_weight: Vec<CycleWeight>,
}

// The flags of the next two structs belong to one invocation, and so are no keys of `qperf.toml`.
#[derive(Clone, Copy, Debug, Default, Args)]
pub struct LiveFlags {
    /// Give this terminal to the guest's console
    #[arg(short, long)]
    pub interactive: bool,
    /// Sample nothing until `start` is run in another terminal
    #[arg(long, hide_short_help = true)]
    pub paused: bool,
}

#[derive(Clone, Debug, Default, Args)]
pub struct HostFlags {
    /// Write QEMU's wall, user and system time to host-time.json
    #[arg(long, hide_short_help = true)]
    pub host_time: bool,
    /// Count QEMU's own events with the host's `perf stat`, into host-perf.csv
    #[arg(long, hide_short_help = true)]
    pub host_perf: bool,
    /// The events for --host-perf, with commas between them [default: perf's own]
    #[arg(long, value_name = "EVENTS", requires = "host_perf", hide_short_help = true)]
    pub host_perf_events: Option<String>,
}

impl PhaseFlags {
    pub fn start(&self) -> Option<Trigger> {
        let marker = self.start_marker.clone().map(Trigger::Marker);
        marker.or(self.start_at.clone().map(Trigger::Function))
    }

    pub fn stop(&self) -> Option<Trigger> {
        let marker = self.stop_marker.clone().map(Trigger::Marker);
        marker.or(self.stop_at.clone().map(Trigger::Function))
    }
}

impl SamplingFlags {
    pub fn is_deterministic(&self) -> bool {
        self.deterministic || self.schedules.is_some()
    }
}

impl LiveFlags {
    /// Whether `start` and `stop` can control the run from another terminal.
    pub fn is_live(self) -> bool {
        self.interactive || self.paused
    }
}

fn event_help() -> String {
    format!(
        "What is sampled: {}. Repeat it to record several in one run. Add ,period=N or ,weight=argN \
         to set those for one event [default: instructions]",
        Vec::from_iter(EventKind::selectable().map(EventKind::name)).join(", ")
    )
}
