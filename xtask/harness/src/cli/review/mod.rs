//! The commands that look at runs already recorded.

pub mod annotate;
mod history;
mod listing;
pub mod report;
pub mod runs;
pub mod serve;
