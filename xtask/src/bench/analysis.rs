//! The time and memory in which `report` writes every output.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use qperf_ci::{Target, linux};
use wait4::Wait4;

use super::guest::Guest;
use super::rig::{Qperf, Rig};
use super::spread::{quartiles, shown};

/// Runs `report`, and returns its seconds and its peak resident memory in megabytes.
pub fn report(rig: &Rig, qperf: &Qperf, run: &str) -> Result<(f64, f64)> {
    let mut command = Command::from(rig.command(qperf).args(["report", run, "--focus", "alloc"]));
    let began = Instant::now();
    let used = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?.wait4()?;
    ensure!(used.status.success(), "{command:?} failed");
    Ok((began.elapsed().as_secs_f64(), used.rusage.maxrss as f64 / 1e6))
}

pub fn of_linux(rig: &Rig) -> Result<()> {
    println!("Every view, export and the page of a Linux run\n");
    println!("| Kernel | vmlinux | Samples | Time | Peak memory |\n|---|--:|--:|--:|--:|");
    for target in linux::TARGETS {
        rig.record_samples(Guest::Linux(target), 45_000)?;
        let rounds = (0..rig.plan.rounds).map(|_| report(rig, &rig.this, rig.this.run));
        let (times, memory): (Vec<_>, Vec<_>) = rounds.collect::<Result<_>>()?;
        println!(
            "| {} | {} MB | {} | {} | {:.0} MB |",
            Target::name(target),
            linux::fetch(&rig.tools, target)?.vmlinux.metadata()?.len() / 1_000_000,
            rig.samples(rig.this.run)?,
            shown(times, 2, " s"),
            quartiles(memory)[1]
        );
    }
    Ok(())
}

pub fn at_scale(rig: &Rig) -> Result<()> {
    const RUNS: [(&str, u64); 2] = [("short", 1_000_000), ("long", 10_000_000)];
    for (name, samples) in RUNS {
        rig.record_samples(Guest::Calls, samples)?;
        fs::rename(rig.folder().join(rig.this.run), rig.folder().join(name))?;
    }
    let round = |_| Ok([report(rig, &rig.this, RUNS[0].0)?, report(rig, &rig.this, RUNS[1].0)?]);
    let rounds: Vec<_> = (0..rig.plan.rounds).map(round).collect::<Result<_>>()?;
    println!("The same for ever more samples of the same stacks\n");
    println!("| Samples | Time | Over the first | Peak memory |\n|--:|--:|--:|--:|");
    for (index, (name, _)) in RUNS.into_iter().enumerate() {
        let (times, memory) = rounds.iter().map(|round| round[index]).unzip();
        let ratios = rounds.iter().map(|round| round[index].0 / round[0].0).collect();
        let (times, ratios) = (shown(times, 2, " s"), shown(ratios, 1, "×"));
        println!(
            "| {} | {times} | {ratios} | {:.0} MB |",
            rig.samples(name)?,
            quartiles(memory)[1]
        );
    }
    Ok(())
}
