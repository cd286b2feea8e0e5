//! Counts every instruction, and writes the counts out wherever the run may later be cut.

mod counts;
mod ignored;
mod tally;
mod trail;

pub use counts::ExactCounts;
