//! Whether the memory that counted stacks take grows with the number of calls.

use anyhow::{Context, Result};
use qperf_ci::quietly;

use super::guest::Guest;
use super::rig::Rig;

pub fn run(rig: &Rig) -> Result<()> {
    println!("| Calls | QEMU's peak memory with `--exact` | Over the first |\n|--:|--:|--:|");
    let mut first = None;
    for calls in [1_000_000, 10_000_000] {
        quietly(rig.record(&rig.this, &rig.flags(Guest::Serving(calls))?).arg("--exact"))?;
        let peak = rig.report(rig.this.run)?["qemu"]["peak_memory_bytes"].as_f64();
        let peak = peak.context("the report has no peak memory")?;
        println!("| {calls} | {:.1} MB | {:.2}× |", peak / 1e6, peak / *first.get_or_insert(peak));
    }
    Ok(())
}
