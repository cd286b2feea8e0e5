//! `--repeat`: run again, and say how much the figures moved.

use qperf_analyzer::internal::{Snapshot, grouped, json};
use qperf_analyzer::{Options, Profile};
use serde::Serialize;

use super::terminal::Terminal;
use crate::error::Error;
use crate::record::{Recorded, Recorder};
use crate::store::Store;
use crate::supervise::Observer;

const REPEAT_FILE: &str = "repeat.json";

#[derive(Serialize)]
struct Repeats {
    version: u32,
    runs: usize,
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
        Ok::<_, Error>((Snapshot::of_run(&profile, &recorded.run), recorded.verdict(&profile)))
    };
    let (reference, _) = measure(first)?;
    let mut phases: Vec<_> =
        reference.parts.iter().map(|(name, part)| (name, vec![part.total], true)).collect();
    terminal.hide_console();
    for number in 2..=count {
        let mut recorded = recorder.record(
            &first.folder.path().join(format!("repeat-{number}")),
            &Store::default(),
            terminal,
        )?;
        let (snapshot, verdict) = measure(&recorded)?;
        if terminal.is_interrupted() {
            recorded.folder.discard()?;
            break;
        }
        if verdict.is_err() {
            return recorded.report(&[], &Options::default()).and(verdict);
        }
        recorded.folder.discard()?;
        for (name, totals, is_identical) in &mut phases {
            totals.push(snapshot.parts.get(*name).map_or(0, |part| part.total));
            *is_identical &= snapshot.parts.get(*name) == reference.parts.get(*name);
        }
    }

    let runs = phases[0].1.len();
    let mut phases: Vec<_> = phases
        .into_iter()
        .map(|(name, totals, identical)| spread(name, totals, identical))
        .collect();
    phases.sort_by_key(|phase| {
        ["boot", Snapshot::WORKLOAD, "post", Snapshot::WHOLE].iter().position(|n| *n == phase.name)
    });
    let mut text = format!(
        "\n{:<9}{:>16}{:>16}{:>16}  spread\n",
        format!("{runs} runs"),
        "min",
        "median",
        "max"
    );
    for Spread { name, min, median, max, spread_percent, identical, .. } in &phases {
        let [min, median, max] = [min, median, max].map(|&total| grouped(total));
        let spread = if *identical { "identical".into() } else { format!("{spread_percent:.4}%") };
        text += &format!("{name:<9}{min:>16}{median:>16}{max:>16}  {spread}\n");
    }
    terminal.print(&text);
    first.folder.write(REPEAT_FILE, json(&Repeats { version: 1, runs, phases }).as_bytes())
}

fn spread(name: &str, totals: Vec<u64>, identical: bool) -> Spread {
    let mut sorted = totals.clone();
    sorted.sort_unstable();
    let (min, median, max) = (sorted[0], sorted[(sorted.len() - 1) / 2], sorted[sorted.len() - 1]);
    let spread_percent = (max - min) as f64 * 100.0 / median.max(1) as f64;
    Spread { name: name.into(), totals, min, median, max, spread_percent, identical }
}
