//! Runs a job once, into a run folder with its reports.

mod cuts;
mod inputs;
mod plan;
mod recorded;
mod recorder;
mod repeating;

pub use recorded::Recorded;
pub use recorder::Recorder;
