//! The tree of commands, and the way into each.

use std::process::ExitCode;

use clap::{ArgMatches, Args, Command, FromArgMatches, Subcommand};
use qperf_analyzer::internal::text::check_printed;

use super::exit_status::exit_status;
use super::invocation::note_invocation;
use super::terminal::note;
use super::{control, diff, gate, help, record, review, setup};
use crate::job::{BuildError, Guest, Supply};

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
}

#[derive(Subcommand)]
enum Action {
    #[command(flatten)]
    Review(review::Action),
    /// Compare two runs, baselines or folded files
    Diff(diff::Diff),
    /// Run the cases in qperf.toml against their baselines, or against another commit
    Check(gate::Check),
    /// Find the first commit that breaks a limit of qperf.toml
    Bisect(gate::Bisect),
    #[command(flatten)]
    Control(control::Action),
    #[command(flatten)]
    Setup(setup::Action),
}

impl Perf {
    /// Does what the flags say, printing as it goes, and gives the exit status.
    pub fn run(self) -> ExitCode {
        self.dispatch(None)
    }

    /// The same, but if a kernel is needed and neither the flags nor `qperf.toml` name one, `build`
    /// supplies it. It gets the value of `--arch`.
    pub fn run_with(
        self,
        build: impl FnOnce(Option<&str>) -> Result<Guest, BuildError>,
    ) -> ExitCode {
        self.dispatch(Some(Box::new(build)))
    }

    fn dispatch(self, supply: Option<Supply>) -> ExitCode {
        let result = match self.0.action {
            None => self.0.record.run(supply),
            Some(Action::Review(action)) => action.run(),
            Some(Action::Diff(diff)) => diff.run(),
            Some(Action::Check(check)) => check.run(),
            Some(Action::Bisect(bisect)) => bisect.run(),
            Some(Action::Control(action)) => action.run(),
            Some(Action::Setup(action)) => action.run(supply, Self::augment_args),
        };
        let printed = check_printed();
        let Err(error) = result.and_then(|()| Ok(printed?)) else { return ExitCode::SUCCESS };
        note(&format!("error: {error}"));
        exit_status(&error).into()
    }
}

impl Args for Perf {
    fn augment_args(command: Command) -> Command {
        note_invocation(Action::has_subcommand);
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
