//! The cache model.

mod cachegrind;
mod known;
mod outputs;

use std::collections::BTreeMap;

pub use known::assert_known_misses;

use crate::support::Sandbox;

const MISSES: [&str; 4] = ["l1i-miss", "l1d-miss", "ll-miss", "tlb-miss"];

/// `flags`, with the flags that record every event of the model.
fn with_all_events<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    let events = MISSES.into_iter().chain(["cycles"]).flat_map(|event| ["--event", event]);
    events.chain(flags.iter().copied()).collect()
}

/// One column of `hotspots.csv` for one of the run's events.
fn figures(sandbox: &Sandbox, event: &str, phase: &str, column: &str) -> Figures {
    sandbox.exits(0, &["report", "run", "--event", event]);
    Figures(sandbox.hotspots(phase, column))
}

#[derive(Debug, PartialEq)]
struct Figures(BTreeMap<String, u64>);

impl Figures {
    fn of(&self, function: &str) -> u64 {
        self.0.get(function).copied().unwrap_or(0)
    }
}
