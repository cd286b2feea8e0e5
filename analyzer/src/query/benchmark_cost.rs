//! One row of a run's table of benchmarks.

use serde::Serialize;

use crate::suite::Units;

/// What one benchmark cost, in its profile's unit.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BenchmarkCost {
    pub name: String,
    pub runs: u64,
    pub total: u64,
    #[serde(flatten)]
    pub(crate) units: Units,
    /// The total for each unit of the benchmark's amount, or for each run if it has none.
    pub per_unit: f64,
    /// Whether `total` was counted, and not estimated from samples.
    pub exact: bool,
    /// The cost of the cheapest, the median and the costliest run, if every run was counted whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<[u64; 3]>,
    /// The part of `total` that only waited, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<u64>,
}
