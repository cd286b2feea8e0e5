//! Everything about QEMU itself: its command line, what a release can do, its process, and the
//! harness's connections to it.

mod command;
mod console;
mod deterministic;
mod disks;
mod fitness;
mod from_flags;
mod hazards;
mod host_cost;
mod human_monitor;
mod link;
mod memory_files;
mod memory_map;
mod monitor;
mod probe;
mod process;
mod regions;
mod registers;
mod scratch;
mod sync_points;
mod threads;
mod watchdog;

pub use command::CommandLine;
pub use deterministic::{instruction_shift, make_repeatable, set_seed, slice_micros, slow_down};
pub use hazards::may_not_repeat;
pub use host_cost::{ChildTime, HOST_PERF_FILE, HOST_TIME_FILE, PerfStat};
pub use link::Link;
pub use memory_map::MemoryMap;
pub use probe::Installation;
pub use process::{Process, Repeating};
pub use scratch::{PLUGIN, PLUGIN_FILE, Scratch, option_value};
pub use sync_points::{PollPoint, Release};
pub use watchdog::Watchdog;
