//! The gate. A change passes only on evidence that both sides were built and measured alike, ran their
//! workload to its end, and were measured finely enough for each limit.
//!
//! `check` and `bisect` take a `Measurement` of each side from the `Bench`. `fitness` says what keeps
//! those from being judged, `judge` holds one figure to one limit, and an `Assessment` has all of that
//! for one case. Nothing here words a finding.

mod assessment;
mod bench;
mod bisection;
mod bisector;
mod check;
mod ci_files;
mod finding;
mod fitness;
mod judge;
mod limits;
mod merge;
mod results;
#[cfg(test)]
mod tests;
mod trials;

pub use assessment::{Assessment, Terms};
pub use bench::Settings;
pub use bisection::Bisection;
pub use bisector::Bisector;
pub use check::{ACCEPT_TRAILER, Against, Check, Tried};
pub use ci_files::{CI_FILES, RESULTS_FILE, summary};
pub use finding::{Finding, Variation};
pub use fitness::fitness;
pub use judge::{Judgement, Ruling};
pub use merge::Parts;
pub use results::{CaseResult, Failure, FigureResult, Results, Test, Total, Verdict};
