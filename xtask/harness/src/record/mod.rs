//! Runs a job once, into a run folder with its reports.

mod files;
mod inputs;
mod masking;
mod memory;
mod plan;
mod questions;
mod recorded;
mod recorder;
mod repeating;
mod reruns;
mod running;
mod tasks;
mod timing;

pub use masking::mask_logs;
pub use recorded::Recorded;
pub use recorder::Recorder;
pub use reruns::Reruns;
