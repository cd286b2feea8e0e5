//! What to run and how. Everything that starts a guest takes a [`Job`].
//!
//! `flags` is the table of settings. The command line, `qperf.toml` and an embedding program's
//! [`Guest`] each give some of those settings, as a [`Layer`]. [`Sources`] merges the layers, and makes
//! the job from the result.

mod across_commits;
mod allocator;
mod build_command;
mod cache;
mod config;
mod events;
mod flags;
mod guest;
mod keys;
mod layer;
mod limit;
mod matrix;
mod resolved;
mod sampling;
mod script;
pub mod secrets;
mod sources;
mod surroundings;
#[cfg(test)]
mod tests;
mod timed;
mod values;

pub use build_command::{build_command, build_outcome};
pub use config::{CONFIG_FILE, Case, Config, case_name};
pub use flags::{GuestFlags, HostFlags, LiveFlags, PhaseFlags, RecordFlags, SamplingFlags};
pub use guest::{Guest, Supply};
pub use layer::{GivenFlags, Layer};
pub use limit::{Bounds, Limit, percentage};
pub use resolved::{FailOn, Job, Supervision};
pub use sampling::Sampling;
pub use script::{Answer, Script};
pub use secrets::mask_secrets;
pub use sources::Sources;
pub use surroundings::Surroundings;
pub use timed::LockArgument;
pub use values::{AUTO_SCHEDULES, schedule_count, seconds};
