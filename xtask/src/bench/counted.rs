//! Whether the memory that counted stacks take grows with the number of calls.

use anyhow::{Context, Result};
use qperf_ci::quietly;

use super::guest::Guest;
use super::rig::Rig;

pub fn run(rig: &Rig) -> Result<()> {
    peaks(rig, "Calls", Guest::Serving, "--exact")
}

/// Prints QEMU's peak memory with this flag, for a guest that does something a million and ten million times.
pub fn peaks(rig: &Rig, heading: &str, guest: fn(u64) -> Guest, flag: &str) -> Result<()> {
    println!("| {heading} | QEMU's peak memory with `{flag}` | Over the first |\n|--:|--:|--:|");
    let mut first = None;
    for count in [1_000_000, 10_000_000] {
        quietly(rig.record(&rig.this, &rig.flags(guest(count))?).arg(flag))?;
        let peak = rig.report(rig.this.run)?["qemu"]["peak_memory_bytes"].as_f64();
        let peak = peak.context("the report has no peak memory")?;
        println!("| {count} | {:.1} MB | {:.2}× |", peak / 1e6, peak / *first.get_or_insert(peak));
    }
    Ok(())
}
