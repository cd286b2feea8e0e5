//! Compares two runs, baselines or folded files.

mod baseline;
mod comparison;
mod folded_file;
mod markdown;
mod outputs;
mod snapshot;
#[cfg(test)]
mod tests;

pub use comparison::{Change, Comparison, Cost, PhaseChange};
pub use outputs::{DIFF_NAMES, diff_files};
pub use snapshot::Snapshot;
