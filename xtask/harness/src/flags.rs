//! The flags that say what to record. Each is optional here, so that one set can fill the gaps
//! in another.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use qperf_analyzer::ElfArgument;
use qperf_analyzer::internal::{Trigger, Typing, WindowSpec};
use qperf_format::arch::{self, Arch};
use qperf_format::console::VisibleText;
use regex::Regex;

use crate::error::Error;
use crate::live::LiveFlags;
use crate::qemu::HostFlags;
use crate::sampling::SamplingFlags;

/// What a guest's terminal is sure to hold.
const MAX_TEXT_BYTES: usize = 4000;
const MAX_SECONDS: f64 = 1e9;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct RecordFlags {
    #[command(flatten, next_help_heading = "Guest")]
    pub guest: GuestFlags,
    #[command(flatten, next_help_heading = "Phases")]
    pub cuts: CutFlags,
    #[command(flatten)]
    pub session: SessionFlags,
    #[command(flatten, next_help_heading = "Sampling")]
    pub sampling: SamplingFlags,
    // These two belong to one invocation, and so are no keys of qperf.toml.
    #[arg(skip)]
    pub live: LiveFlags,
    #[arg(skip)]
    pub host: HostFlags,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct GuestFlags {
    /// The kernel; repeat it for firmware
    #[arg(long, value_name = "PATH[@ADDR]")]
    pub elf: Vec<ElfArgument>,

    /// Boot this file in place of the first ELF
    #[arg(long, value_name = "PATH", conflicts_with = "command", hide_short_help = true)]
    pub image: Option<PathBuf>,

    /// The guest's architecture [default: the ELF's]
    #[arg(long, hide_short_help = true, value_parser = PossibleValuesParser::new(arch::ALL.map(|arch| arch.name))
        .map(|name| Arch::named(&name).expect("a listed name")))]
    pub arch: Option<&'static Arch>,

    /// The number of vCPUs
    #[arg(long, value_name = "N", conflicts_with = "command", hide_short_help = true, value_parser = clap::value_parser!(u32).range(1..))]
    pub smp: Option<u32>,

    /// The QEMU to run [default: qemu-system-ARCH]
    #[arg(long, value_name = "PATH", conflicts_with = "command", hide_short_help = true)]
    pub qemu: Option<PathBuf>,

    /// One more for QEMU, such as "-m 2G"
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    pub qemu_arg: Vec<String>,

    /// QEMU's command line, or one that runs QEMU
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<String>,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct CutFlags {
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

    /// The guest's time limit [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,

    /// The longest that the workload may stay open
    #[arg(long, value_name = "SECONDS", value_parser = seconds, hide_short_help = true)]
    pub workload_timeout: Option<Duration>,

    /// How long the guest runs on after the workload [default: 3]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, hide_short_help = true)]
    pub post_timeout: Option<Duration>,

    /// A console line that means the guest failed; "" for none [default: kernel panics]
    #[arg(long, value_name = "REGEX", hide_short_help = true)]
    pub fail_on: Option<Regex>,
}

impl RecordFlags {
    /// These flags, with `defaults` wherever they say nothing.
    pub fn or(self, defaults: Self) -> Self {
        let Self { guest, cuts, session, sampling, live, host } = self;
        Self {
            guest: GuestFlags {
                elf: if guest.elf.is_empty() { defaults.guest.elf } else { guest.elf },
                image: guest.image.or(defaults.guest.image),
                arch: guest.arch.or(defaults.guest.arch),
                smp: guest.smp.or(defaults.guest.smp),
                qemu: guest.qemu.or(defaults.guest.qemu),
                qemu_arg: [defaults.guest.qemu_arg, guest.qemu_arg].concat(),
                command: if guest.command.is_empty() {
                    defaults.guest.command
                } else {
                    guest.command
                },
            },
            // The default markers may well be printed by the default command alone.
            cuts: match (&session.shell_init_cmd, &defaults.session.shell_init_cmd) {
                (Some(_), Some(_)) => cuts,
                _ => cuts.or(defaults.cuts),
            },
            session: SessionFlags {
                shell_prefix: session.shell_prefix.or(defaults.session.shell_prefix),
                shell_init_cmd: session.shell_init_cmd.or(defaults.session.shell_init_cmd),
                timeout: session.timeout.or(defaults.session.timeout),
                workload_timeout: session.workload_timeout.or(defaults.session.workload_timeout),
                post_timeout: session.post_timeout.or(defaults.session.post_timeout),
                fail_on: session.fail_on.or(defaults.session.fail_on),
            },
            sampling: sampling.or(defaults.sampling),
            live,
            host,
        }
    }

    pub fn names_a_guest(&self) -> bool {
        !self.guest.elf.is_empty() || self.guest.image.is_some() || !self.guest.command.is_empty()
    }

    pub fn window(&self) -> Result<WindowSpec, Error> {
        let usage = |text: &str| Err(Error::Usage(text.into()));
        let typing = match (self.session.shell_prefix.clone(), self.session.shell_init_cmd.clone())
        {
            (Some(prompt), Some(command)) => Some(Typing { prompt, command, echo: None }),
            (None, None) => None,
            (None, Some(_)) => {
                return usage("a command needs --shell-prefix, the prompt at which to type it");
            }
            (Some(_), None) => {
                return usage("--shell-prefix needs --shell-init-cmd, the command to type");
            }
        };
        Ok(WindowSpec { start: self.cuts.start(), stop: self.cuts.stop(), typing })
    }
}

impl CutFlags {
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

    fn or(mut self, defaults: Self) -> Self {
        if self.start().is_none() {
            (self.start_marker, self.start_at) = (defaults.start_marker, defaults.start_at);
        }
        if self.stop().is_none() {
            (self.stop_marker, self.stop_at) = (defaults.stop_marker, defaults.stop_at);
        }
        self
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

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..MAX_SECONDS).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("write a number of seconds, such as 2.5")
}
