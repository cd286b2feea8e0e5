//! Counts how often every instruction runs, for `--exact`.

mod counts;
mod follower;
mod ignored;
mod tally;

pub use counts::ExactCounts;
pub use ignored::is_beneath;
