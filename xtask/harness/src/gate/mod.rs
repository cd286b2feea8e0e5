//! Judges limits on what may grow, and writes the results in the forms that CI systems read.

mod baseline;
mod ci_files;
mod judged;
mod judgement;
#[cfg(test)]
mod tests;

pub use baseline::save_baseline;
pub use ci_files::{CI_FILES, CaseResult, summary};
pub use judged::{Judged, on_each_total};
pub use judgement::ignore_flags;
