//! Errors for flags or keys of `qperf.toml` that do not go together.

use std::path::PathBuf;

use qperf_format::event::MAX_EVENTS;
use qperf_format::plan::MAX_MODULES;
use qperf_format::timing::MAX_TIMED;

#[derive(Debug, thiserror::Error)]
pub enum UsageError {
    /// The reason why clap refused the merged settings.
    #[error("{0}")]
    Flags(String),

    #[error(
        "a command after -- would run in {}, which has the nearest qperf.toml; start qperf there, or \
         give this folder a qperf.toml of its own, even an empty one",
        .0.display()
    )]
    CommandInSubfolder(PathBuf),

    #[error("name a kernel with --elf, or give the command that starts QEMU after --")]
    NoKernel,

    #[error("name the kernel's ELF with --elf, or its architecture with --arch")]
    NoArchitecture,

    #[error("give at most {MAX_MODULES} ELFs")]
    TooManyElfs,

    #[error("--image does not apply to a command of your own; put the image in that command")]
    FlagsBesideCommand,

    #[error("{0} does not apply when two runs are compared; annotate one run to use it")]
    FilterOnTwoRuns(String),

    #[error("qperf was started by `{0}`, which qperf is already profiling; run `{0}` by itself")]
    InsideLauncher(String),

    #[error("qperf needs the guest's prompt before it can type a command; set --shell-prefix")]
    CommandWithoutPrompt,

    #[error(
        "the reports cover every phase, so a --phase that is no benchmark needs --format, and no --focus"
    )]
    PhaseOfReport,

    #[error("--stop-count counts the entries of a function; name one with --stop-at")]
    CountWithoutFunction,

    #[error("--bench-start needs --bench-stop, the console text that ends each benchmark")]
    BenchStartWithoutStop,

    #[error(
        "--stop-after reads the guest's clock, which a run that samples host time cannot; use --stop-at or a marker"
    )]
    StopAfterWithWall,

    #[error(
        "--stop-after needs a fixed speed of the guest's clock; give -icount a number as its shift"
    )]
    StopAfterWithoutShift,

    #[error("the case {0} has a matrix, so it is several runs; for {1}, name one of them: {2}")]
    MatrixWith(String, &'static str, String),

    #[error("--shell-prefix needs --shell-init-cmd, the command to type")]
    PromptWithoutCommand,

    #[error(
        "qperf types into QEMU's standard input, and the console is elsewhere; use -nographic or \
         -serial stdio"
    )]
    ConsoleTakesNoKeys,

    #[error(
        "markers are read from the guest's console, and qperf cannot log this one; use -nographic \
         or -serial stdio"
    )]
    ConsoleNotLogged,

    #[error("--deterministic needs all vCPUs on one host thread; remove thread=multi")]
    DeterministicWithThreads,

    #[error("--deterministic changes QEMU's options; give QEMU's command to qperf after --")]
    DeterministicByHand,

    #[error(
        "--symbols, --task-name and --task-id work only if qperf starts QEMU; give QEMU's command line to qperf after --"
    )]
    QuestionsByHand,

    #[error("--schedules starts QEMU several times; give its command line to qperf after --")]
    SchedulesByHand,

    #[error(
        "--schedules compares several whole runs, so it does not go with {0}; drop one of the two, \
         or override qperf.toml with --schedules 1"
    )]
    SchedulesWith(&'static str),

    #[error("--host-time and --host-perf cover a whole run; drop --interactive and --paused")]
    HostCostWhileLive,

    #[error(
        "--exact counts from the guest's start to its end, so it cannot be started and stopped; \
         drop --exact or set exact = false, or divide the run with markers"
    )]
    ExactWhileLive,

    #[error("`start` and `stop` already choose what is recorded; drop --only")]
    OnlyWhileLive,

    #[error(
        "--cache needs an event of the cache model; add one, such as --event l1d-miss or --event cycles"
    )]
    CacheWithoutMisses,

    #[error("--cycle-weight needs --event cycles")]
    WeightWithoutCycles,

    #[error("the cache model cannot be built: {0}")]
    ImpossibleModel(String),

    #[error("several guests are running; choose one with {}; `status` lists them", pid_flags(.0))]
    SeveralGuests(Vec<u32>),

    #[error("{0} events are too many for one run; record at most {MAX_EVENTS} at a time")]
    TooManyEvents(usize),

    #[error("the event {0:?} is asked for twice; drop one")]
    RepeatedEvent(String),

    #[error(
        "--event wall cannot be combined with another event, as it would measure what sampling that \
         event costs; record it in a run of its own"
    )]
    WallWithOthers,

    #[error(
        "--event wall would measure what --trace and --lock cost; record it in a run of its own"
    )]
    WallWithTimed,

    #[error("give --trace and --lock at most {MAX_TIMED} times each")]
    TooManyTimed,

    #[error("{flag} names {name:?} twice; drop one")]
    RepeatedTimed { flag: &'static str, name: String },

    #[error("--event off-cpu measures every sleep, and has no period; remove the period")]
    PeriodForOffCpu,

    #[error(
        "QEMU shows plugins none of the trap registers of {0}; count a handler's entries with \
         --event call:FN"
    )]
    TrapsNotShown(&'static str),

    #[error("--event wall is sampled at a rate; use --freq in place of --period")]
    PeriodForWall,

    #[error("--event wall cannot be counted exactly; drop --exact, or set exact = false")]
    ExactWall,

    #[error("--event wall varies under any schedule; use --repeat in place of --schedules")]
    SchedulesOfWall,

    #[error("waiting is told from work only in counted instructions; add --exact to --waiting")]
    WaitingWithoutExact,

    #[error(
        "--memory follows every instruction from the guest's start to its end; keep the event instructions, \
         drop --only, --freq, --paused and --interactive, or set memory = false"
    )]
    MemoryWithoutCounts,

    #[error("--freq is for --event wall; use --period with this event")]
    FrequencyWithoutWall,

    #[error("with {0}, --exact means a period of 1; drop one of the two, or set exact = false")]
    ExactWithPeriod(String),

    #[error("--weight needs --event call:FN")]
    WeightWithoutCall,

    #[error("{arch} passes only arg0 to arg{last} in registers")]
    ArgumentNotInRegister { arch: &'static str, last: usize },
}

/// The flags that choose each of these processes.
pub(super) fn pid_flags(processes: &[u32]) -> String {
    processes.iter().map(|process| format!("--pid {process}")).collect::<Vec<_>>().join(" or ")
}
