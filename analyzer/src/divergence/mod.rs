//! Finds where two runs of one job first diverge, and the likely cause. `--repeat` reports this.

mod cause;
mod consoles;
mod report;
mod search;
mod steps;

pub use report::Divergence;
