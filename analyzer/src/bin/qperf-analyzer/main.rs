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
    let result = match Command::parse_from(tgoskits::translate(std::env::args_os().collect())) {
        Command::Resolve(arguments) => resolve::run(&arguments),
        Command::Diff(arguments) => diff::run(&arguments),
    };
    let Err(error) = result.and_then(|()| Ok(check_printed()?)) else { return ExitCode::SUCCESS };
    print_message(&format!("error: {error}"));
    ExitCode::FAILURE
}
