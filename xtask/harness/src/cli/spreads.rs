//! How much the totals of several runs of one job differ, and which functions carry that.

use qperf_analyzer::Profile;
use qperf_analyzer::internal::compare::{
    CarrierSearch, Carriers, EventFigures, Snapshot, WHOLE, WORKLOAD,
};
use qperf_analyzer::internal::text::{grouped, printable};
use serde::Serialize;

use crate::gate::ignore_flags;

pub struct Spreads {
    pub runs: usize,
    /// Never empty.
    pub events: Vec<EventSpreads>,
    first: Snapshot,
    search: CarrierSearch,
}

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

impl Spreads {
    pub fn new(first: Snapshot, profile: &Profile) -> Self {
        let mut search = CarrierSearch::default();
        search.add(profile);
        Self {
            runs: 1,
            events: first.events.iter().map(EventSpreads::new).collect(),
            first,
            search,
        }
    }

    pub fn add(&mut self, next: &Snapshot, profile: &Profile) {
        let pairs = self.first.events.iter().zip(&next.events);
        self.events.iter_mut().zip(pairs).for_each(|(spreads, figures)| spreads.add(figures));
        self.search.add(profile);
        self.runs += 1;
    }

    pub fn carriers(&self) -> Option<Carriers> {
        self.search.carriers()
    }

    /// A table for each event, and then the carriers. `noun` is what the runs are called.
    pub fn describe(&self, noun: &str, carriers: Option<&Carriers>) -> String {
        let table = |spreads: &EventSpreads| {
            let name = format!("event {}\n", printable(&spreads.event));
            let name = if self.events.len() > 1 { &name } else { "" };
            format!("\n{name}{}", spreads.table(&format!("{} {noun}", self.runs)))
        };
        self.events.iter().map(table).chain(carriers.map(suggestion)).collect()
    }
}

fn suggestion(Carriers { phase, functions, remaining_spread_percent, exact }: &Carriers) -> String {
    let doubt = if *exact { "" } else { ", by samples alone; --exact is surer" };
    format!(
        "\nThese carry the {phase}'s spread. If they only wait, leave them out:\n  {}\n\
         That would leave a spread of about {remaining_spread_percent:.2}%{doubt}.\n",
        ignore_flags(functions)
    )
}

impl EventSpreads {
    fn new(first: &EventFigures) -> Self {
        let phases = ["boot", WORKLOAD, "post", WHOLE].into_iter().filter_map(|name| {
            Some(Spread::new(name.into(), vec![first.phases.get(name)?.total], true))
        });
        Self { event: first.name().into(), phases: phases.collect() }
    }

    fn add(&mut self, (first, next): (&EventFigures, &EventFigures)) {
        for spread in &mut self.phases {
            let [before, now] = [first, next].map(|figures| figures.phases.get(&spread.name));
            let totals = [&spread.totals[..], &[now.map_or(0, |phase| phase.total)]].concat();
            *spread = Spread::new(spread.name.clone(), totals, spread.identical && before == now);
        }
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
