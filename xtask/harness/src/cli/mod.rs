//! The command line, with a file for each command. Only this module prints.

mod control;
mod diff;
mod gate;
mod help;
mod invocation;
mod live;
mod perf;
mod project;
mod raw_mode;
mod record;
mod repeat;
mod review;
mod setup;
mod show;
mod spreads;
mod terminal;
mod tgoskits;

pub use perf::Perf;
