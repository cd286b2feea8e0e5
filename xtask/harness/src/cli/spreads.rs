//! Shows how much the totals of several runs of one job differ, for `--repeat` and `--schedules`.

use itertools::Itertools;
use qperf_analyzer::internal::compare::{EventFigures, Measurement, PHASES};
use qperf_analyzer::internal::text::{grouped, printable};
use serde::Serialize;

#[derive(Serialize)]
pub struct EventSpreads {
    event: String,
    phases: Vec<Spread>,
}

#[derive(Serialize)]
struct Spread {
    name: &'static str,
    totals: Vec<u64>,
    min: u64,
    median: u64,
    max: u64,
    /// The distance from `min` to `max`, in percent of the median.
    spread_percent: f64,
    /// Every stack and every count was the same in each run.
    identical: bool,
}

/// A table for each event. `noun` is what the runs are called.
pub fn describe(measurement: &Measurement, noun: &str) -> String {
    let (heading, mut text) = (format!("{} {noun}", measurement.runs.len()), String::new());
    for event in &measurement.events {
        text += "\n";
        if measurement.events.len() > 1 {
            text += &format!("event {}\n", printable(event.name()));
        }
        text += &EventSpreads::new(event).table(&heading);
    }
    text
}

impl EventSpreads {
    pub fn new(event: &EventFigures) -> Self {
        let phases = PHASES.into_iter().filter_map(|name| {
            let phase = event.phases.get(name)?;
            let (totals, identical) = (phase.total.values().to_vec(), phase.is_steady());
            let sorted = totals.iter().copied().sorted().collect_vec();
            let (min, median, max) = (sorted[0], sorted[(sorted.len() - 1) / 2], *sorted.last()?);
            let spread_percent = (max - min) as f64 * 100.0 / median.max(1) as f64;
            Some(Spread { name, totals, min, median, max, spread_percent, identical })
        });
        Self { event: event.name().into(), phases: phases.collect() }
    }

    fn table(&self, heading: &str) -> String {
        let width = heading.len().max(9);
        let mut text =
            format!("{heading:<width$}{:>16}{:>16}{:>16}  spread\n", "min", "median", "max");
        for Spread { name, min, median, max, spread_percent, identical, .. } in &self.phases {
            let [min, median, max] = [min, median, max].map(|&total| grouped(total));
            let spread =
                if *identical { "identical".into() } else { format!("{spread_percent:.4}%") };
            text += &format!("{name:<width$}{min:>16}{median:>16}{max:>16}  {spread}\n");
        }
        text
    }
}
