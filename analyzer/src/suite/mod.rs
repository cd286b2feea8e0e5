//! Finds a run's benchmarks. A *benchmark* is a named stretch of the run, and has a *run* for each time
//! that the stretch comes. Its *edges* are the places at which a run starts or stops.

mod edges;
mod pairing;
#[cfg(test)]
mod tests;
mod units;

pub use pairing::{MAX_RUNS, Suite, too_many_runs};
pub use units::{BENCHMARK_PREFIX, Per, RUN_UNIT, Units};
