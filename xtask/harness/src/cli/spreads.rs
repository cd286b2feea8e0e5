//! How much the totals of several runs of one job differ, and which functions carry that.

use qperf_analyzer::internal::compare::{Carriers, EventFigures, Measurement, WHOLE, WORKLOAD};
use qperf_analyzer::internal::text::{grouped, printable};
use serde::Serialize;

#[derive(Serialize)]
pub struct EventSpreads {
    event: String,
    phases: Vec<Spread>,
}

#[derive(Serialize)]
struct Spread {
    name: String,
    totals: Vec<u64>,
    min: u64,
    median: u64,
    max: u64,
    /// From the least to the most, in percent of the median.
    spread_percent: f64,
    /// Every stack and every count was the same each time.
    identical: bool,
}

/// A table for each event, and then the carriers. `noun` is what the runs are called.
pub fn describe(measurement: &Measurement, noun: &str) -> String {
    let table = |event: &EventFigures| {
        let name = format!("event {}\n", printable(event.name()));
        let name = if measurement.events.len() > 1 { &name } else { "" };
        let heading = format!("{} {noun}", measurement.runs.len());
        format!("\n{name}{}", EventSpreads::new(event).table(&heading))
    };
    measurement
        .events
        .iter()
        .map(table)
        .chain(measurement.carriers.iter().map(suggestion))
        .collect()
}

fn suggestion(Carriers { phase, functions, remaining_spread_percent, exact }: &Carriers) -> String {
    let flags = functions.iter().map(|function| {
        let name = printable(function);
        format!("--ignore {}", shlex::try_quote(&name).expect("printable text has no zero byte"))
    });
    let doubt = if *exact { "" } else { ", by samples alone; --exact is surer" };
    format!(
        "\nThese carry the {phase}'s spread. If they only wait, leave them out:\n  {}\n\
         That would leave a spread of about {remaining_spread_percent:.2}%{doubt}.\n",
        Vec::from_iter(flags).join(" ")
    )
}

impl EventSpreads {
    pub fn new(event: &EventFigures) -> Self {
        let phases = ["boot", WORKLOAD, "post", WHOLE].into_iter().filter_map(|name| {
            let phase = event.phases.get(name)?;
            Some(Spread::new(name.into(), phase.total.values().into(), phase.is_steady()))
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

impl Spread {
    fn new(name: String, totals: Vec<u64>, identical: bool) -> Self {
        let mut sorted = totals.clone();
        sorted.sort_unstable();
        let (min, median, max) =
            (sorted[0], sorted[(sorted.len() - 1) / 2], sorted[sorted.len() - 1]);
        let spread_percent = (max - min) as f64 * 100.0 / median.max(1) as f64;
        Self { name, totals, min, median, max, spread_percent, identical }
    }
}
