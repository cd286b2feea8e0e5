//! `--repeat`: run again, and say how much the figures moved.

use qperf_analyzer::internal::compare::{EventFigures, Parting, Snapshot, WHOLE, WORKLOAD};
use qperf_analyzer::internal::text::{grouped, json, printable};
use qperf_analyzer::{Options, Profile};
use serde::Serialize;

use super::terminal::Terminal;
use crate::error::Error;
use crate::record::{Recorded, Recorder};
use crate::store::Store;
use crate::supervise::Observer;

const REPEAT_FILE: &str = "repeat.json";

#[derive(Serialize)]
struct Repeats<'a> {
    version: u32,
    runs: usize,
    #[serde(flatten)]
    first: &'a EventSpreads,
    other_events: &'a [EventSpreads],
    #[serde(skip_serializing_if = "Option::is_none")]
    parting: Option<PartingRun>,
}

/// The run that parts soonest from the first.
#[derive(Serialize)]
struct PartingRun {
    run: u32,
    #[serde(flatten)]
    place: Parting,
}

#[derive(Serialize)]
struct EventSpreads {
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

/// Makes `count` runs in all. Only the first is kept, unless another fails.
pub fn repeat(
    recorder: &Recorder,
    first: &mut Recorded,
    count: u32,
    terminal: &mut Terminal,
) -> Result<(), Error> {
    let measure = |recorded: &Recorded| {
        let profile = Profile::of_run(&recorded.run, &[], &Options::default())?;
        Ok::<_, Error>((
            Snapshot::of_run(&profile, &recorded.run),
            recorded.verdict(&profile),
            profile,
        ))
    };
    let (reference, _, first_profile) = measure(first)?;
    let mut events: Vec<_> = reference.events.iter().map(EventSpreads::new).collect();
    let (mut runs, mut parting) = (1, None::<PartingRun>);
    terminal.hide_console();
    for number in 2..=count {
        let mut recorded = recorder.record(
            &first.folder.path().join(format!("repeat-{number}")),
            &Store::default(),
            terminal,
        )?;
        let (snapshot, verdict, profile) = measure(&recorded)?;
        if terminal.is_interrupted() {
            recorded.folder.discard()?;
            break;
        }
        if verdict.is_err() {
            return recorded.report(&Options::default()).and(verdict);
        }
        if let Some(place) =
            Parting::find([(&first.run, &first_profile), (&recorded.run, &profile)])?
            && parting.as_ref().is_none_or(|so_far| place.is_earlier_than(&so_far.place))
        {
            parting = Some(PartingRun { run: number, place });
        }
        recorded.folder.discard()?;
        for (spreads, figures) in
            events.iter_mut().zip(reference.events.iter().zip(&snapshot.events))
        {
            spreads.add(figures);
        }
        runs += 1;
    }

    for spreads in &events {
        let name = (events.len() > 1).then(|| format!("event {}\n", printable(&spreads.event)));
        terminal.print(&format!("\n{}{}", name.unwrap_or_default(), spreads.table(runs)));
    }
    if let Some(PartingRun { run, place }) = &parting {
        terminal.print(&format!("\n{}", place.describe([1, *run])));
    }
    let repeats =
        Repeats { version: 1, runs, first: &events[0], other_events: &events[1..], parting };
    first.folder.write(REPEAT_FILE, json(&repeats).as_bytes())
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

    fn table(&self, runs: usize) -> String {
        let runs = format!("{runs} runs");
        let mut text = format!("{runs:<9}{:>16}{:>16}{:>16}  spread\n", "min", "median", "max");
        for Spread { name, min, median, max, spread_percent, identical, .. } in &self.phases {
            let [min, median, max] = [min, median, max].map(|&total| grouped(total));
            let spread =
                if *identical { "identical".into() } else { format!("{spread_percent:.4}%") };
            text += &format!("{name:<9}{min:>16}{median:>16}{max:>16}  {spread}\n");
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
