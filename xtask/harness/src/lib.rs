//! qperf's command line, for `cargo qperf` and for a kernel's own `cargo xtask perf`.
//!
//! ```no_run
//! use cargo_qperf::{Guest, Perf};
//! use clap::Parser;
//!
//! #[derive(Parser)]
//! enum Task {
//!     Perf(Perf),
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     let Task::Perf(perf) = Task::parse();
//!     perf.run_with(|_arch| Ok(Guest::new("target/kernel.elf").markers("START", "STOP")))
//! }
//! ```
//!
//! [`Perf`] holds every flag and command. [`Guest`] says what to profile when they name nothing.

#![warn(missing_docs)]

// The layers, lowest first: error, job, qemu, git, launcher and checkup, store, sides, supervise,
// record, live and gate, cli. Each layer uses only the layers before it.
mod allocators;
mod checkup;
mod cli;
mod error;
mod gate;
mod git;
mod job;
mod kernels;
mod launcher;
mod live;
mod qemu;
mod record;
mod sides;
mod store;
mod supervise;

pub use cli::Perf;
pub use error::BuildError;
pub use job::Guest;
