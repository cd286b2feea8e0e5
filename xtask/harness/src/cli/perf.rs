//! Lists qperf's commands, runs the one that was given, and turns its outcome into the exit status.

use std::process::ExitCode;

use clap::{ArgMatches, Args, Command, FromArgMatches, Subcommand};
use clap_complete::Shell;
use qperf_analyzer::internal::text::check_printed;

use super::invocation::remember_invocation;
use super::review::{annotate, report, runs, serve};
use super::setup::{doctor, init, plugin};
use super::terminal::print_message;
use super::{control, diff, gate, help, record, tgoskits};
use crate::error::{BuildError, Class};
use crate::job::{Guest, Supply};

/// qperf's flags and commands, to be flattened into a clap parser or made a subcommand of one.
pub struct Perf(Box<Arguments>);

/// Profile an operating system or firmware under QEMU
#[derive(Args)]
#[group(skip)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    record: record::RecordCommand,
    #[command(flatten, next_help_heading = "From tgoskits")]
    tgoskits: tgoskits::TgoskitsFlags,
}

#[derive(Subcommand)]
enum Action {
    /// Analyze a run again, with other markers, focus or symbols
    Report(report::Report),
    /// Show a function's source and instructions with their cost, or which lines differ between two runs
    Annotate(annotate::Annotate),
    /// List the stored runs, or a case's figure at each commit
    Runs(runs::Runs),
    /// Remove the stored runs
    Clean(runs::Clean),
    /// Browse and compare the stored runs in a browser on this machine
    Serve(serve::Serve),
    /// Compare two runs, baselines or folded files
    Diff(diff::Diff),
    /// Run the cases in qperf.toml against their baselines, or against another commit
    Check(gate::Check),
    /// Find the first commit that breaks a limit of qperf.toml
    Bisect(gate::Bisect),
    #[command(flatten)]
    Control(control::Action),
    /// Write a commented qperf.toml for a kernel
    Init(init::Init),
    /// Check QEMU, the plugin and the kernel, and say what would improve the profile
    Doctor(doctor::Doctor),
    /// Print what to add to a QEMU that you start by hand
    Plugin(plugin::Plugin),
    /// List what can be sampled
    Events,
    /// Print a shell's completions for cargo-qperf
    Completions { shell: Shell },
}

impl Perf {
    /// Does what the flags say, printing as it goes, and gives the exit status.
    pub fn run(self) -> ExitCode {
        self.dispatch(None)
    }

    /// The same, but if a kernel is needed and neither the flags nor `qperf.toml` name one, `build`
    /// supplies the kernel. `build` gets the value of `--arch`.
    pub fn run_with(
        self,
        build: impl FnOnce(Option<&str>) -> Result<Guest, BuildError>,
    ) -> ExitCode {
        self.dispatch(Some(Box::new(build)))
    }

    fn dispatch(self, supply: Option<Supply>) -> ExitCode {
        let Arguments { action, record, tgoskits } = *self.0;
        let result = match action {
            None => tgoskits.translate(record).run(supply),
            Some(Action::Report(report)) => report.run(),
            Some(Action::Annotate(annotate)) => annotate.run(),
            Some(Action::Runs(runs)) => runs.run(),
            Some(Action::Clean(clean)) => clean.run(),
            Some(Action::Serve(serve)) => serve.run(),
            Some(Action::Diff(diff)) => diff.run(),
            Some(Action::Check(check)) => check.run(),
            Some(Action::Bisect(bisect)) => bisect.run(),
            Some(Action::Control(action)) => action.run(),
            Some(Action::Init(init)) => init.run(),
            Some(Action::Doctor(doctor)) => doctor.run(supply),
            Some(Action::Plugin(plugin)) => plugin.run(),
            Some(Action::Events) => help::print_events(),
            Some(Action::Completions { shell }) => help::print_completions::<Self>(shell),
        };
        let printed = check_printed();
        let Err(error) = result.and_then(|()| Ok(printed?)) else { return ExitCode::SUCCESS };
        print_message(&format!("error: {error}"));
        // Scripts rely on these numbers.
        ExitCode::from(match error.class() {
            Class::Failure => 1,
            Class::Usage => 2,
            Class::Regression => 3,
            Class::GuestFailed => 4,
        })
    }
}

impl Args for Perf {
    fn augment_args(command: Command) -> Command {
        remember_invocation(Action::has_subcommand);
        help::arrange(Arguments::augment_args(command))
    }

    fn augment_args_for_update(command: Command) -> Command {
        help::arrange(Arguments::augment_args_for_update(command))
    }
}

impl FromArgMatches for Perf {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        FromArgMatches::from_arg_matches(matches).map(Self)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.update_from_arg_matches(matches)
    }
}
