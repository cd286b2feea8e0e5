//! Where two runs of one job first part, and what is likely to have parted them.

mod cause;
mod consoles;
mod report;
mod search;
mod steps;

pub use report::Divergence;
