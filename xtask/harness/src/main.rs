//! `cargo qperf`, or `cargo-qperf` when run by itself.

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo-qperf", bin_name = "cargo qperf", version, about)]
struct Command {
    #[command(flatten)]
    perf: cargo_qperf::Perf,
}

fn main() -> ExitCode {
    // Cargo passes the subcommand's name on as the first argument.
    let arguments = std::env::args_os().enumerate();
    let arguments = arguments.filter(|(index, argument)| *index != 1 || argument != "qperf");
    Command::parse_from(arguments.map(|(_, argument)| argument)).perf.run()
}
