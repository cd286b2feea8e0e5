//! qperf's analyzer by itself, for scripts that want one file at a time.

mod diff;
mod resolve;
mod tgoskits;

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use qperf_analyzer::internal::printable;

#[derive(Parser)]
#[command(version, about)]
enum Command {
    /// Write a recording's stacks in folded form; with --focus, only the matching ones
    Resolve(Box<resolve::Resolve>),
    /// Compare two files of folded stacks
    Diff(diff::Diff),
}

type Failure = Box<dyn std::error::Error>;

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
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

/// A reader that has left the pipe wants no more.
fn print(text: &str) {
    let _ = std::io::stdout().write_all(text.as_bytes());
}

fn warn(warning: &str) {
    eprintln!("warning: {}", printable(warning));
}

fn refuse_overwriting<'a>(
    inputs: &[&PathBuf],
    outputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<(), Failure> {
    match outputs.into_iter().find(|output| inputs.iter().any(|input| is_same_file(input, output)))
    {
        None => Ok(()),
        Some(path) => {
            Err(format!("{} is an input; name another file for the output", path.display()).into())
        }
    }
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity =
        |path: &Path| path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}
