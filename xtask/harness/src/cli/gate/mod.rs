//! The commands `check` and `bisect`, and how they show a comparison.

mod bisect;
mod cases;
mod check;
mod report;

pub use bisect::Bisect;
pub use check::Check;
pub use report::{case_result, compare, show_comparison, write_diff};
