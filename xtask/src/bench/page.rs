//! The review page of large runs: its size, and how fast it draws and answers a selection.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use qperf_ci::{Target, viewers};
use serde_json::Value;

use super::guest::Guest;
use super::rig::Rig;
use super::spread::{quartiles, shown};

/// Each guest's name and number of samples. The second guest makes over 100,000 distinct stacks.
const GUESTS: [(&str, Guest, u64); 2] = [
    ("Linux aarch64", Guest::Linux(Target::Aarch64), 100_000),
    ("Random calls", Guest::Maze, 105_000),
];

pub fn run(rig: &Rig) -> Result<()> {
    viewers::prepare(&rig.tools)?;
    println!("The page in headless Chromium. The targets are 10 MB, 2,000 ms and 200 ms\n");
    println!(
        "| Guest | Samples | Distinct stacks | Size | First draw | Selection, median | Slowest |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    GUESTS.into_iter().try_for_each(|(name, guest, samples)| measure(rig, name, guest, samples))
}

fn measure(rig: &Rig, name: &str, guest: Guest, samples: u64) -> Result<()> {
    rig.record_samples(guest, samples)?;
    let run = rig.this.run;
    let (samples, page) = (rig.samples(run)?, rig.folder().join(run).join("flamegraph.html"));
    let (mut draws, mut medians, mut slowest) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..rig.plan.rounds {
        let measured = viewers::script(&rig.sh, &rig.tools, "measure.js")?.arg(&page).read()?;
        let measured: Value = serde_json::from_str(&measured)?;
        let selections: Vec<f64> = serde_json::from_value(measured["selections"].clone())?;
        draws.push(serde_json::from_value(measured["draw"].clone())?);
        slowest.push(selections.iter().copied().reduce(f64::max).context("nothing was selected")?);
        medians.push(quartiles(selections)[1]);
    }
    println!(
        "| {name} | {samples} | {} | {:.1} MB | {} |",
        distinct_stacks(rig, run)?,
        page.metadata()?.len() as f64 / 1e6,
        [draws, medians, slowest].map(|times| shown(times, 0, " ms")).join(" | ")
    );
    Ok(())
}

/// The number of distinct stacks in all phases together.
fn distinct_stacks(rig: &Rig, run: &str) -> Result<usize> {
    let mut stacks = BTreeSet::new();
    for file in rig.sh.read_dir(run)?.iter().filter(|it| it.extension() == Some("folded".as_ref()))
    {
        let text = rig.sh.read_file(file)?;
        stacks.extend(text.lines().filter_map(|line| Some(line.rsplit_once(' ')?.0.to_owned())));
    }
    Ok(stacks.len())
}
