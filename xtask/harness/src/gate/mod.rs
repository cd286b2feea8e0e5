//! Judges limits on what may grow, and writes the results in the forms that CI systems read.

mod baseline;
mod bisection;
mod ci_files;
mod judged;
mod judgement;
mod likeness;
mod notices;
mod results;
#[cfg(test)]
mod tests;

pub use baseline::{ensure_replaceable, save_baseline};
pub use bisection::Bisection;
pub use ci_files::{CI_FILES, RESULTS_FILE, summary};
pub use judged::{Judged, on_each_total};
pub use judgement::{Judgement, ignore_flags};
pub use likeness::{Differences, odd_ending};
pub use notices::{diffuse_change, gains, saved_notices, unmeasured_error};
pub use results::{CaseResult, Results, Verdict};
