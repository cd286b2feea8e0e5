//! The flags that say what to record. Each is optional here, so that one set can fill the gaps
//! in another.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use qperf_analyzer::ElfArgument;
use qperf_analyzer::internal::run::Trigger;
use qperf_format::arch::{self, Arch};
use qperf_format::console::VisibleText;
use regex::{Regex, bytes};

use super::sampling::SamplingFlags;
use super::script::{Answer, MAX_TEXT_BYTES};

const MAX_SECONDS: f64 = 1e9;

// These are also the keys of `qperf.toml`.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct RecordFlags {
    #[command(flatten, next_help_heading = "Guest")]
    pub guest: GuestFlags,
    #[command(flatten, next_help_heading = "Phases")]
    pub cuts: PhaseFlags,
    #[command(flatten)]
    pub session: SessionFlags,
    #[command(flatten, next_help_heading = "Sampling")]
    pub sampling: SamplingFlags,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct GuestFlags {
    /// The kernel; repeat it for firmware
    #[arg(long, value_name = "PATH[@ADDR]")]
    pub elf: Vec<ElfArgument>,

    /// Search this folder for the modules and programs that run; repeatable
    #[arg(long, value_name = "DIR")]
    pub symbols: Vec<PathBuf>,

    /// Boot this file in place of the first ELF
    #[arg(long, value_name = "PATH", conflicts_with = "command", hide_short_help = true)]
    pub image: Option<PathBuf>,

    /// The guest's architecture [default: the ELF's]
    #[arg(long, hide_short_help = true, value_parser = PossibleValuesParser::new(arch::ALL.map(|arch| arch.name))
        .map(|name| Arch::named(&name).expect("a listed name")))]
    pub arch: Option<&'static Arch>,

    /// The number of vCPUs, in place of any in the command
    #[arg(long, value_name = "N", hide_short_help = true, value_parser = clap::value_parser!(u32).range(1..))]
    pub smp: Option<u32>,

    /// The QEMU to run [default: qemu-system-ARCH]
    #[arg(long, value_name = "PATH", conflicts_with = "command", hide_short_help = true)]
    pub qemu: Option<PathBuf>,

    /// One more for QEMU, such as "-m 2G"
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    pub qemu_arg: Vec<String>,

    /// Where the running task's name is, as in cpus[$cpu].proc->name
    #[arg(long, value_name = "EXPR", hide_short_help = true)]
    pub task_name: Option<String>,

    /// Where the running task's number is, or a pointer to the task
    #[arg(long, value_name = "EXPR", hide_short_help = true)]
    pub task_id: Option<String>,

    /// The function that switches tasks; repeatable
    #[arg(long, value_name = "FN", hide_short_help = true)]
    pub switch_at: Vec<String>,

    /// QEMU's command line, or one that runs QEMU
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<String>,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct PhaseFlags {
    /// Console text that opens the workload
    #[arg(long, value_name = "TEXT", value_parser = console_text, allow_hyphen_values = true, conflicts_with = "start_at")]
    pub start_marker: Option<String>,

    /// Console text that closes the workload
    #[arg(long, value_name = "TEXT", value_parser = console_text, allow_hyphen_values = true, conflicts_with = "stop_at")]
    pub stop_marker: Option<String>,

    /// The function whose first entry opens it
    #[arg(long, value_name = "FN")]
    pub start_at: Option<String>,

    /// The function whose next entry closes it
    #[arg(long, value_name = "FN")]
    pub stop_at: Option<String>,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct SessionFlags {
    /// The prompt at which to type a command
    #[arg(long, value_name = "TEXT", value_parser = console_text, allow_hyphen_values = true)]
    pub shell_prefix: Option<String>,

    /// The command to type
    #[arg(long, visible_alias = "workload", value_name = "CMD", value_parser = command_line)]
    pub shell_init_cmd: Option<String>,

    /// A command to type first, as part of boot; repeat it for more
    #[arg(long, value_name = "CMD", value_parser = command_line, hide_short_help = true)]
    pub setup: Vec<String>,

    /// Type TEXT and Enter when PROMPT appears, as for a login; end TEXT with \c for no Enter
    #[arg(long, value_name = "PROMPT=TEXT", allow_hyphen_values = true, hide_short_help = true)]
    pub answer: Vec<Answer>,

    /// The guest's time limit, or 0 for none [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,

    /// The longest that the workload may stay open
    #[arg(long, value_name = "SECONDS", value_parser = seconds, hide_short_help = true)]
    pub workload_timeout: Option<Duration>,

    /// How long the guest runs on after the workload [default: 3]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, hide_short_help = true)]
    pub post_timeout: Option<Duration>,

    /// A console line that means the guest failed; "" for none [default: panics, crashes, failed tests]
    #[arg(long, value_name = "REGEX", hide_short_help = true)]
    pub fail_on: Option<Regex>,

    /// What the workload's output must match
    #[arg(long, value_name = "REGEX", value_parser = output_pattern, allow_hyphen_values = true, hide_short_help = true)]
    pub expect: Option<bytes::Regex>,

    /// The status with which the guest must end QEMU, or else a typed command; a power-off is 0
    #[arg(long, value_name = "N", hide_short_help = true)]
    pub guest_status: Option<u8>,
}

// The next two belong to one invocation, and so are no keys of `qperf.toml`.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct LiveFlags {
    /// Give this terminal to the guest's console
    #[arg(short, long)]
    pub interactive: bool,
    /// Sample nothing until `start` is run in another terminal
    #[arg(long, hide_short_help = true)]
    pub paused: bool,
}

impl LiveFlags {
    pub fn is_live(self) -> bool {
        self.interactive || self.paused
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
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

impl GuestFlags {
    pub fn names_a_guest(&self) -> bool {
        !self.elf.is_empty() || self.image.is_some() || !self.command.is_empty()
    }
}

impl PhaseFlags {
    pub fn start(&self) -> Option<Trigger> {
        self.start_marker
            .clone()
            .map(Trigger::Marker)
            .or(self.start_at.clone().map(Trigger::Function))
    }

    pub fn stop(&self) -> Option<Trigger> {
        self.stop_marker
            .clone()
            .map(Trigger::Marker)
            .or(self.stop_at.clone().map(Trigger::Function))
    }
}

fn console_text(text: &str) -> Result<String, String> {
    match VisibleText::of(text.as_bytes()).len() {
        1..=MAX_TEXT_BYTES => Ok(text.into()),
        _ => Err(format!("give from 1 to {MAX_TEXT_BYTES} bytes of visible text")),
    }
}

fn command_line(text: &str) -> Result<String, String> {
    let line = text.trim_end_matches(['\r', '\n']);
    if line.contains(['\r', '\n']) {
        return Err("give one line; join several commands with ';'".into());
    }
    console_text(line)
}

/// In it, `^` and `$` match at each line's ends, as they do for `--fail-on`.
fn output_pattern(text: &str) -> Result<bytes::Regex, regex::Error> {
    bytes::RegexBuilder::new(text).multi_line(true).build()
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..MAX_SECONDS).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("write a number of seconds, such as 2.5")
}
