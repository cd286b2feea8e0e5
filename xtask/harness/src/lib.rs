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

mod checkup;
mod cli;
mod config;
mod error;
mod excerpt;
mod flags;
mod gate;
mod guest;
mod launcher;
mod live;
mod qemu;
mod record;
mod sampling;
mod store;
mod supervise;

pub use cli::Perf;
pub use guest::{BuildError, Guest};
