//! Errors for files, folders, programs and other inputs that are missing or unusable.

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;

use qperf_analyzer::internal::text::printable;
use qperf_binary::ExpressionError;

use super::usage::pid_flags;

/// Why a kernel could not be built.
pub type BuildError = Box<dyn std::error::Error + Send + Sync>;

/// What a launcher must do for qperf to see it start QEMU.
const BE_SEEN: &str = if cfg!(target_os = "linux") {
    "have it run a qemu-system-* with the variables LD_PRELOAD and QPERF_STAND_IN as it got them, and \
     not through sudo or in a container; or give QEMU's own command line after --"
} else {
    "have it call qemu-system-* by name, so that it is looked up in PATH, or give QEMU's own command \
     line after --"
};

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("{}: {reason}", path.display())]
    Config { path: PathBuf, reason: String },

    #[error("{} exists; edit it, or replace it with --force", .0.display())]
    ConfigExists(PathBuf),

    #[error("{} has no cases; add a [case.NAME] table", .0.display())]
    NoCases(PathBuf),

    #[error("{} has no case {wanted:?}; it has {}", config.display(), near.join(", "))]
    UnknownCase { config: PathBuf, wanted: String, near: Vec<String> },

    #[error("there is no baseline {}; write it with --save-baseline", .0.display())]
    NoBaseline(PathBuf),

    #[error(
        "{} is not a baseline, and qperf will not replace it; rename the case, or choose another \
         folder of baselines",
        .0.display()
    )]
    NotBaseline(PathBuf),

    #[error("no result of this case is under {}; see why the CI job that runs it failed", .0.display())]
    NoResult(PathBuf),

    #[error("cannot use {}: {reason}; run that job again, with this qperf", path.display())]
    UnusableResults { path: PathBuf, reason: String },

    #[error("case {0:?} has no history yet; `check` and `bisect` add to it, in a git repository")]
    NoHistory(String),

    #[error("the build failed ({status}): {script}")]
    BuildFailed { status: ExitStatus, script: String },

    /// The program that embeds qperf could not supply its kernel.
    #[error("{0:#}")]
    Supplier(BuildError),

    #[error("{} is for {found}, but the guest is {guest}; name ELFs of one architecture", path.display())]
    OtherArchitecture { path: PathBuf, found: &'static str, guest: &'static str },

    #[error("cannot use {flag} {text:.80?}: {}", printable(&reason.to_string()))]
    Expression { flag: &'static str, text: String, reason: ExpressionError },

    #[error("--task-name and --task-id read the kernel's variables; name its ELF with --elf")]
    TasksWithoutKernel,

    #[error(
        "--switch-at {0:?} has no return instruction; name the function that swaps the stack pointer and returns. If there is none, leave the flag out, and name tasks with --task-id"
    )]
    SwitchNeverReturns(String),

    #[error(
        "{0:?} never returns, as neither it nor anything that it jumps to has a return instruction; \
         time a function that it calls, or count its entries with --event call:FN"
    )]
    NeverReturns(String),

    #[error(
        "{0:?} is inlined or has other arguments than in its source, so some of its calls cannot be seen; keep it out of line with #[inline(never)] or \
         __attribute__((noipa)), build without LTO, or name the functions that it calls with --allocator, and add --allocator none"
    )]
    InlinedAllocator(String),

    #[error(
        "arg{index} of {function:?} {flaw}; correct --allocator, which counts arguments from arg0"
    )]
    AllocatorArgument { function: String, index: u8, flaw: &'static str },

    #[error(
        "{0} has no debug information, without which an inlined allocator would go unseen; build it with -g, or in Rust with debug = true"
    )]
    AllocatorWithoutDwarf(String),

    #[error("the path {} is not UTF-8; rename it", .0.display())]
    PathNotUtf8(PathBuf),

    #[error(
        "--host-perf cannot use `perf stat`: {0}\n  install Linux's perf and let it count these \
         events (kernel.perf_event_paranoid), or use --host-time"
    )]
    PerfStat(String),

    #[error("cannot monitor `{launcher}`: {reason}")]
    LauncherLost { launcher: String, reason: io::Error },

    #[error("`{0}` ended, and qperf never saw it start QEMU\n  {BE_SEEN}")]
    LauncherEnded(String),

    #[error("`{launcher}` failed ({status}), and never started QEMU; its messages say why")]
    LauncherFailed { launcher: String, status: ExitStatus },

    #[error("`{launcher}` started {program} where qperf cannot attach\n  {BE_SEEN}")]
    LauncherBypassed { launcher: String, program: String },

    #[error("another qperf is using {}; wait for it, or choose another --out", .0.display())]
    FolderInUse(PathBuf),

    #[error(
        "qperf did not write {} and will not replace it; move it, or choose another --out",
        .0.display()
    )]
    ForeignFile(PathBuf),

    #[error(
        "there is no run {}; give a run folder, or a number, a name or `latest` for one in {}",
        run.display(),
        store.display()
    )]
    UnknownRun { run: PathBuf, store: PathBuf },

    #[error(
        "{ending}; free some space, or choose another disk with --out\n  reports for what did run: {}",
        reports.display()
    )]
    DiskFull { ending: String, reports: PathBuf },

    #[error("{0}; free some space")]
    DiskFullWhilePaused(String),

    #[error("interrupted")]
    Interrupted,

    #[error("interrupted before the guest started; nothing was recorded")]
    InterruptedBeforeStart,

    #[error("no guest can be controlled; start one with --interactive or --paused")]
    NoLiveGuest,

    #[error(
        "process {wanted} is not a qperf that can be controlled; choose {}",
        pid_flags(running)
    )]
    NotLive { wanted: u32, running: Vec<u32> },

    #[error("qperf {0} ended without an answer; see its terminal")]
    NoAnswer(u32),

    /// The qperf that runs the guest refused a request. The text is its reason.
    #[error("{0}")]
    Refused(String),

    #[error(
        "{} is open to other users, who could control the guest; remove it, or set XDG_RUNTIME_DIR \
         to a folder of your own",
        .0.display()
    )]
    SharedSocketFolder(PathBuf),

    #[error("cannot listen on port {port}: {reason}; choose another --port")]
    CannotListen { port: u16, reason: String },

    #[error("cannot make a secret URL, as the system gave no random bytes: {0}")]
    NoRandomness(io::Error),

    #[error("cannot accept connections: {0}; run `serve` again")]
    CannotAccept(io::Error),
}
