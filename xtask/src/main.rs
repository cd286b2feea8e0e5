//! `cargo xtask`: this repository's tasks.

mod bench;
mod demo;
mod perf;
mod setup;
mod test;

use std::process::ExitCode;

use clap::Parser;

use setup::Setup;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Profile a kernel; with none named, build and profile an example
    Perf(Box<perf::PerfTask>),
    /// Check formatting, lint, and run the tests
    Test(test::Test),
    /// Measure what qperf costs, against plain QEMU
    Bench(bench::Bench),
    /// Build the demo kernel of the checkout in the current folder, as target/demo.elf
    Demo(Setup),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Perf(task) => return task.run(),
        Task::Test(task) => task.run(),
        Task::Bench(task) => task.run(),
        Task::Demo(setup) => demo::build(&setup.tools()),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
