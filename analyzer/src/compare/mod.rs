//! Compares two runs, baselines or folded files.

mod baseline;
mod change;
mod comparison;
mod folded_file;
mod markdown;
mod measure;
mod open;
mod outputs;
mod phase;
mod snapshot;
#[cfg(test)]
mod tests;

pub use change::Change;
pub use comparison::{Comparison, EventChange};
pub use outputs::{DIFF_NAMES, diff_files};
pub use phase::{Cost, PhaseChange};
pub use snapshot::{EventFigures, Snapshot, WHOLE, WORKLOAD};
