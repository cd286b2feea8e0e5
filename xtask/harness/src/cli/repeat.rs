//! `--repeat`: runs a job again unchanged, and says how much its figures varied and where its runs
//! diverge. The same goes into `repeat.json`.

use qperf_analyzer::Profile;
use qperf_analyzer::internal::compare::{Divergence, Measurement};
use qperf_analyzer::internal::text::json;
use serde::Serialize;

use super::spreads::{EventSpreads, describe};
use crate::error::Error;
use crate::record::Reruns;

const REPEAT_FILE: &str = "repeat.json";

#[derive(Serialize)]
struct Repeats<'a> {
    version: u32,
    runs: usize,
    #[serde(flatten)]
    first: &'a EventSpreads,
    other_events: &'a [EventSpreads],
    #[serde(rename = "parting", skip_serializing_if = "Option::is_none")]
    earliest: Option<DivergentRun>,
}

/// A run, counted from 1, and where it diverges from the first run.
#[derive(Serialize)]
struct DivergentRun {
    run: u32,
    #[serde(flatten)]
    place: Divergence,
}

/// Makes `count` runs in all, and gives the text to show.
pub fn repeat(mut reruns: Reruns, first_profile: &Profile, count: u32) -> Result<String, Error> {
    let first_run = reruns.first.run.clone();
    let mut earliest = None::<DivergentRun>;
    let runs = (2..=count).map(|number| (0, format!("repeat-{number}")));
    let mut measurement = Measurement::of_run(first_profile, &first_run)?;
    reruns.record_each(&mut measurement, runs, |run, recorded, profile| {
        if let Some(place) =
            Divergence::find([(&first_run, first_profile), (&recorded.run, profile)])?
            && earliest.as_ref().is_none_or(|so_far| place.is_earlier_than(&so_far.place))
        {
            earliest = Some(DivergentRun { run, place });
        }
        Ok(())
    })?;

    let mut text = describe(&measurement, "runs");
    text.extend(earliest.iter().map(|it| format!("\n{}", it.place.describe([1, it.run]))));
    let events = Vec::from_iter(measurement.events.iter().map(EventSpreads::new));
    let (runs, first, other_events) = (measurement.runs.len(), &events[0], &events[1..]);
    let repeats = Repeats { version: 1, runs, first, other_events, earliest };
    reruns.first.folder.write(REPEAT_FILE, json(&repeats).as_bytes()).map(|()| text)
}
