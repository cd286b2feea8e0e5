//! `check` and `bisect`, and the words in which the gate's findings are shown.

mod bisect;
mod cases;
mod check;
mod outcome;
mod publish;
mod words;

pub use bisect::Bisect;
pub use check::Check;
pub use outcome::{Outcome, compare, show_comparison, write_diff};
