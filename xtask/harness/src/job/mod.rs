//! What to run and how. Flags, `qperf.toml` and a library caller's kernel are merged here, once, into
//! a [`Job`]. Everything that starts a guest takes a job.

mod cache;
mod config;
mod earlier;
mod event;
mod flags;
mod guest;
mod home;
mod keys;
mod limit;
mod resolved;
mod sampling;
mod script;
pub mod secrets;
mod sources;
mod surroundings;
#[cfg(test)]
mod tests;
mod timed;
mod typed;

pub use config::{CONFIG_FILE, Case, Config, case_name};
pub use event::EVENTS;
pub use flags::{GuestFlags, HostFlags, LiveFlags, PhaseFlags, RecordFlags, seconds};
pub use guest::{Guest, Supply};
pub use limit::{Limit, percentage};
pub use resolved::{FailOn, Job, Supervision};
pub use sampling::{Sampling, SamplingFlags, schedule_count};
pub use script::{Answer, Script};
pub use secrets::mask_secrets;
pub use sources::{Sources, build_command, build_outcome};
pub use surroundings::Surroundings;
pub use timed::LockArgument;
pub use typed::Typed;

pub use crate::error::BuildError;
