//! `--help`, which fits on one screen, and `--help-all`.

use clap::{Arg, ArgAction, Command};
use qperf_analyzer::internal::text::invocation;

const TEMPLATE: &str = "{about-with-newline}\n{usage-heading} {usage}\n\n{all-args}{after-help}";

/// A line for each command would take a third of the screen.
const COMMANDS_AND_EXAMPLES: &str = "\
Commands, each with its own --help:
  report, annotate, runs, serve, clean  Look at stored runs
  diff, check, bisect                   Compare runs, gate a change, and find the commit
  start, stop, status, plugin           Control a running guest, or one started by hand
  init, doctor, events, completions     Set up

Examples:
  cargo qperf --elf kernel.elf --start-marker BEGIN --stop-marker END
  cargo qperf --shell-prefix '$ ' --workload 'ls' -- make qemu";

pub fn arrange(command: Command) -> Command {
    let flag = |name| Arg::new(name).long(name).global(true).help_heading(None);
    command
        .mut_subcommands(|subcommand| subcommand.hide(true))
        .disable_help_flag(true)
        .arg(
            flag("help")
                .short('h')
                .action(ArgAction::HelpShort)
                .help("Show the common flags")
                .hide_short_help(true),
        )
        .arg(flag("help-all").action(ArgAction::HelpLong).help("Show every flag"))
        .help_template(TEMPLATE)
        .after_help(COMMANDS_AND_EXAMPLES.replace("cargo qperf", invocation()))
}

#[cfg(test)]
mod tests {
    use clap::Args;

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
