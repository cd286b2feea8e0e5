//! Counts every instruction.

mod counts;
mod ignored;
mod tally;
mod trail;

pub use counts::ExactCounts;
pub use ignored::is_beneath;
