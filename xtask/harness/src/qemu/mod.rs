//! QEMU: its command line, what it can do, and its process.

mod command;
mod console;
mod deterministic;
mod host_cost;
mod monitor;
mod probe;
mod process;
mod scratch;
mod watchdog;

pub use command::{CommandLine, Surroundings};
pub use deterministic::make_repeatable;
pub use host_cost::{ChildTime, HOST_PERF_FILE, HOST_TIME_FILE, PerfStat};
pub use probe::Installation;
pub use process::Process;
pub use scratch::{PLUGIN, PLUGIN_FILE, Scratch, option_value};
pub use watchdog::Watchdog;
