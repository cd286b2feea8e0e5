//! The review page of a Linux run: its size, and how fast it draws and answers a selection.

use anyhow::{Context, Result};
use qperf_ci::{Target, viewers};
use serde_json::Value;

use super::guest::Guest;
use super::rig::Rig;

pub fn run(rig: &Rig) -> Result<()> {
    viewers::prepare(&rig.tools)?;
    rig.record_samples(Guest::Linux(Target::Aarch64), 100_000)?;
    let run = rig.this.run;
    let (samples, page) = (rig.samples(run)?, rig.folder().join(run).join("flamegraph.html"));
    let measured = viewers::script(&rig.sh, &rig.tools, "measure.js")?.arg(&page).read()?;
    let measured: Value = serde_json::from_str(&measured)?;
    let draw: f64 = serde_json::from_value(measured["draw"].clone())?;
    let mut selections: Vec<f64> = serde_json::from_value(measured["selections"].clone())?;
    selections.sort_by(f64::total_cmp);
    let slowest = selections.last().context("no selection was timed")?;

    println!("The page of a Linux run of {samples} samples, in headless Chromium\n");
    println!("| Figure | Measured | Target |\n|---|--:|--:|");
    println!("| Size | {:.1} MB | 10 MB |", page.metadata()?.len() as f64 / 1e6);
    println!("| First draw | {draw:.0} ms | 2000 ms |");
    println!("| Selection, median | {:.0} ms | 200 ms |", selections[selections.len() / 2]);
    println!("| Selection, slowest of {} | {slowest:.0} ms | 200 ms |", selections.len());
    Ok(())
}
