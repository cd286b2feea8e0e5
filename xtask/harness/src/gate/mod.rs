//! The gate decides whether a change is slower than its base; each of the two is a *side*. A change
//! passes only on evidence that both sides were built and measured alike, ran their workload to its
//! end, and were measured finely enough for each limit.
//!
//! `check` and `bisector` get a `Measurement` of each side from the `runner`. `fitness` finds why
//! the measurements cannot be compared, if so, and `judge` rules on one figure under one limit. An
//! `Assessment` holds all such findings and rulings for one case of `qperf.toml`.

mod assessment;
mod baselines;
mod bisection;
mod bisector;
mod check;
mod ci_files;
mod doubts;
mod finding;
mod fitness;
mod judge;
mod judgement;
mod limits;
mod merge;
mod results;
mod runner;
mod sides;
#[cfg(test)]
mod tests;
mod trials;

pub use assessment::Assessment;
pub use bisection::Bisection;
pub use bisector::Bisector;
pub use check::{Against, Check, CheckedCase};
pub use ci_files::{CI_FILES, RESULTS_FILE, summary};
pub use finding::{Finding, Variation};
pub use fitness::fitness;
pub use judgement::Ruling;
pub use limits::Terms;
pub use merge::{merge, read_job_results};
pub use results::{
    CaseResult, Failure, FigureResult, MOST_FAILURES, Results, Total, Verdict, benchmark_table,
    conclude,
};
pub use runner::Settings;
pub use trials::DROPPED_SUFFIX;
