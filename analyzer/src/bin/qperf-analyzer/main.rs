//! qperf's analyzer by itself, for scripts that want one file at a time.

mod diff;
mod io;
mod resolve;
mod tgoskits;

use std::process::ExitCode;

use clap::Parser;
use qperf_analyzer::internal::text::{check_printed, print_message};

#[derive(Parser)]
#[command(version, about)]
enum Command {
    /// Write a recording's stacks in folded form; with --focus, only the matching ones
    Resolve(Box<resolve::Resolve>),
    /// Compare two files of folded stacks
    Diff(diff::Diff),
}

fn main() -> ExitCode {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    // tgoskits' analyzer resolves without being told to.
    if arguments.get(1).is_some_and(|first| first == "-e" || first == "--elf") {
        arguments.insert(1, "resolve".into());
    }
    let result = match Command::parse_from(arguments) {
        Command::Resolve(arguments) => resolve::run(&arguments),
        Command::Diff(arguments) => diff::run(&arguments),
    };
    let Err(error) = result.and_then(|()| Ok(check_printed()?)) else { return ExitCode::SUCCESS };
    print_message(&format!("error: {error}"));
    ExitCode::FAILURE
}
