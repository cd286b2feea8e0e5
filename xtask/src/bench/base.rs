//! `--base`: this build's costs over those of another, in interleaved rounds.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use qperf_ci::{Target, quietly};

use super::analysis::report;
use super::guest::Guest;
use super::overhead::{self, Row, TimedGuest};
use super::rig::{Qperf, Rig};
use super::spread::{fastest, quartiles, ratios, shown};

/// The overhead rows that run unless `--only` picks others. They keep a comparison short.
const USUAL_ROWS: [&str; 5] = [
    "bare metal: demo",
    "bare metal: tiny functions",
    "bare metal: a tight loop, 1 vCPU",
    "Linux: riscv64",
    "three events, demo",
];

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
    let rows: Vec<_> = overhead::ROWS.iter().filter(is_wanted).collect();
    let analyses: Vec<_> = ANALYSES.into_iter().filter(|(name, ..)| plan.wants(name)).collect();
    ensure!(
        !rows.is_empty() || !analyses.is_empty(),
        "--only matches no row; --base compares the overhead rows and the analysis"
    );
    if !rows.is_empty() {
        println!("QEMU's CPU time over plain QEMU's, in {} interleaved rounds\n", plan.rounds);
        println!(
            "| Run | Plain QEMU | Base | This build | This over base | Fastest over fastest \
             | Bytes a sample, base | Bytes a sample |\n|---|--:|--:|--:|--:|--:|--:|--:|"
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
    let (plain, this) = (|| guest.plain(None), || guest.profiled(&rig.this));
    // The base may be from before a run could have several events.
    if row.has_several_events() {
        let [plain, this] = rig.interleave([&plain, &this])?;
        let overhead = shown(ratios(&this, &plain), 2, "×");
        println!("| {} | {:.1} s | | {overhead} | | | | |", row.name, quartiles(plain)[1]);
        return Ok(());
    }
    // This run fills the base's caches, as `TimedGuest::new` did for this build.
    guest.profiled(base)?;
    let [plain, before, this] = rig.interleave([&plain, &|| guest.profiled(base), &this])?;
    println!(
        "| {} | {:.1} s | {} | {} | {} | {:.2}× | {} | {} |",
        row.name,
        quartiles(plain.clone())[1],
        shown(ratios(&before, &plain), 2, "×"),
        shown(ratios(&this, &plain), 2, "×"),
        shown(ratios(&this, &before), 2, "×"),
        fastest(&this) / fastest(&before),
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
