//! What qperf says about itself: `--help`, which fits on one screen, `--help-all`, `events` and
//! `completions`.

use clap::{Arg, ArgAction, Args, Command};
use clap_complete::Shell;
use qperf_analyzer::internal::text::{invocation, print};
use qperf_format::event::EventKind;

use crate::error::Error;

const PROGRAM: &str = "cargo-qperf";
const TEMPLATE: &str = "{about-with-newline}\n{usage-heading} {usage}\n\n{all-args}{after-help}";

/// This text replaces clap's list of commands, which at one line each would fill a third of the screen.
const COMMANDS_AND_EXAMPLES: &str = "\
Commands, each with its own --help:
  report, annotate, runs, serve, clean  Look at stored runs
  diff, check, bisect                   Compare runs, gate a change, and find the commit
  start, stop, status, plugin           Control a running guest, or one started by hand
  init, doctor, events, completions     Set up

Examples:
  cargo qperf --elf kernel.elf --start-marker BEGIN --stop-marker END
  cargo qperf --shell-prefix '$ ' --workload 'ls' -- make qemu";

/// Gives the command qperf's layout of help, with `--help` and `--help-all`.
pub fn arrange(command: Command) -> Command {
    let flag = |name| Arg::new(name).long(name).global(true).help_heading(None);
    let short = flag("help").short('h').action(ArgAction::HelpShort).help("Show the common flags");
    command
        .mut_subcommands(|subcommand| subcommand.hide(true))
        .disable_help_flag(true)
        .arg(short.hide_short_help(true))
        .arg(flag("help-all").action(ArgAction::HelpLong).help("Show every flag"))
        .help_template(TEMPLATE)
        .after_help(COMMANDS_AND_EXAMPLES.replace("cargo qperf", invocation()))
}

pub fn print_events() -> Result<(), Error> {
    let rows = EventKind::selectable().map(|kind| (kind.name(), kind.unit(), kind.meaning()));
    for (name, unit, meaning) in [("EVENT", "UNIT", Some("MEANING"))].into_iter().chain(rows) {
        print(&format!("{name:<14}{unit:<17}{}\n", meaning.unwrap_or_default()));
    }
    Ok(())
}

/// Prints the script with which `shell` completes the flags and commands of `T`.
pub fn print_completions<T: Args>(shell: Shell) -> Result<(), Error> {
    let mut command = T::augment_args(Command::new(PROGRAM)).mut_subcommands(|it| it.hide(false));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, PROGRAM, &mut script);
    print(&script);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_listed() {
        let command = crate::Perf::augment_args(Command::new("perf"));
        let words: Vec<_> = COMMANDS_AND_EXAMPLES.split([' ', ',']).collect();
        for subcommand in command.get_subcommands() {
            assert!(words.contains(&subcommand.get_name()), "{}", subcommand.get_name());
        }
        command.debug_assert();
    }
}
