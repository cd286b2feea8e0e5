//! `--base`: compares this build's costs with those of another build of qperf.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use qperf_ci::{Target, quietly};

use super::analysis::report;
use super::guest::Guest;
use super::interval::Ratio;
use super::overhead::{Side, TimedGuest, Times};
use super::rig::{Qperf, Rig};
use super::rows::{ROWS, Row};
use super::spread::{quartiles, ratios, shown};

/// The overhead rows that run unless `--only` picks others. They keep a comparison short.
const USUAL_ROWS: [&str; 4] =
    ["default, demo", "default, tiny functions", "default, a tight loop", "default, Linux riscv64"];

/// Each row's name, its guest and about how many samples it has.
const ANALYSES: [(&str, Guest, u64); 2] = [
    ("analysis of Linux riscv64", Guest::Linux(Target::Riscv64), 45_000),
    ("analysis at scale", Guest::Calls, 3_000_000),
];

pub fn locate(program: &Path) -> Result<Qperf> {
    let cure = "run `cargo build --release --locked --package cargo-qperf` in the other checkout, \
                and name its target/release/cargo-qperf";
    let found = program.canonicalize().ok().filter(|found| found.is_file());
    let found = found.with_context(|| format!("{} is not a file; {cure}", program.display()))?;
    ensure!(
        !found.parent().is_some_and(|folder| folder.ends_with("debug")),
        "{} is a debug build, and this side is a release build; {cure}",
        program.display()
    );
    Ok(Qperf { program: found, run: "base" })
}

pub fn compare(rig: &Rig, base: &Qperf) -> Result<()> {
    let plan = &rig.plan;
    let is_wanted = |row: &&Row| match plan.only.is_empty() {
        true => USUAL_ROWS.contains(&row.name),
        false => plan.wants(row.name),
    };
    let rows: Vec<_> = ROWS.iter().filter(is_wanted).collect();
    let analyses: Vec<_> = ANALYSES.into_iter().filter(|(name, ..)| plan.wants(name)).collect();
    ensure!(
        !rows.is_empty() || !analyses.is_empty(),
        "--only matches no row; --base compares the overhead rows and the analysis"
    );
    if !rows.is_empty() {
        println!("QEMU's CPU time over plain QEMU's, with its 95% confidence interval\n");
        println!(
            "| Run | Rounds | Base | This build | This over base \
             | Bytes a sample, base | Bytes a sample |\n|---|--:|--:|--:|--:|--:|--:|"
        );
        rows.into_iter().try_for_each(|row| compare_overhead(rig, base, row))?;
        println!();
    }
    if !analyses.is_empty() {
        println!("`perf report` on each build's own run, in {} interleaved rounds\n", plan.rounds);
        println!(
            "| Run | Samples, base | Samples | Time, base | Time | This over base \
             | Peak memory, base | Peak memory | This over base |\n\
             |---|--:|--:|--:|--:|--:|--:|--:|--:|"
        );
        for (name, guest, samples) in analyses {
            compare_analysis(rig, base, name, &rig.flags_for_samples(guest, samples)?)?;
        }
    }
    Ok(())
}

fn compare_overhead(rig: &Rig, base: &Qperf, row: &Row) -> Result<()> {
    let guest = TimedGuest::new(rig, row)?;
    guest.warm_up(base).with_context(|| format!("the base cannot run the row {:?}", row.name))?;
    let sides = [Side::Plain(None), Side::Profiled(base), Side::Profiled(&rig.this)];
    let ratio = |times: &[Times], side: usize, other: usize| {
        Ratio::of(&times[side].qemu, &times[other].qemu)
    };
    let times = guest.rounds(&sides, |times| ratio(times, 2, 1))?;
    println!(
        "| {} | {} | {} | {} | {} | {} | {} |",
        row.name,
        times[0].qemu.len(),
        ratio(&times, 1, 0),
        ratio(&times, 2, 0),
        ratio(&times, 2, 1),
        guest.bytes_a_sample(base)?,
        guest.bytes_a_sample(&rig.this)?
    );
    Ok(())
}

fn compare_analysis(rig: &Rig, base: &Qperf, name: &str, flags: &[String]) -> Result<()> {
    for qperf in [base, &rig.this] {
        quietly(rig.record(qperf, flags))?;
    }
    let analyze = |qperf: &Qperf| report(rig, qperf, qperf.run);
    let sides = rig.interleave([&|| analyze(base), &|| analyze(&rig.this)])?;
    let [(base_times, base_memory), (times, memory)]: [(Vec<_>, Vec<_>); 2] =
        sides.map(|rounds| rounds.into_iter().unzip());
    let median = |values: &[f64]| quartiles(values.to_vec())[1];
    println!(
        "| {name} | {} | {} | {:.2} s | {:.2} s | {} | {:.0} MB | {:.0} MB | {} |",
        rig.samples(base.run)?,
        rig.samples(rig.this.run)?,
        median(&base_times),
        median(&times),
        shown(ratios(&times, &base_times), 2, "×"),
        median(&base_memory),
        median(&memory),
        shown(ratios(&memory, &base_memory), 2, "×")
    );
    Ok(())
}
