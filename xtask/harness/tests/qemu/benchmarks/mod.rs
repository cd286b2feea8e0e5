//! Benchmark suites, on `suite.c`, whose functions run `2 * rounds + 1` instructions.

mod cutoffs;
mod example;
mod faults;
mod gate;
mod known;
mod reports;

use std::collections::BTreeMap;

use qperf_ci::Target;
use qperf_ci::guests::Build;
use serde::Deserialize;

use crate::support::Sandbox;

const BY_FUNCTIONS: [&str; 2] = ["--bench", "bench_*"];
const BY_LINES: [&str; 4] = [
    "--bench-start",
    r"^START (?<name>\S+) .*(?<unit>bytes)=(?<amount>\d+)$",
    "--bench-stop",
    "^STOP",
];

/// A row of `benchmarks.csv`.
#[derive(Debug, Deserialize)]
struct Row {
    name: String,
    runs: u64,
    total: u64,
    amount: u64,
    unit: String,
    per_unit: f64,
}

fn suite(target: Target, macros: &[&str]) -> Build {
    Build::new(target, "suite.c").flags(&["-g"]).flags(macros)
}

fn rows(sandbox: &Sandbox) -> BTreeMap<String, Row> {
    let rows =
        csv::Reader::from_path(sandbox.path("run/benchmarks.csv")).unwrap().into_deserialize();
    rows.map(|row| row.map(|it: Row| (it.name.clone(), it)).unwrap()).collect()
}
