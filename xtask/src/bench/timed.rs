//! What it costs to time calls, locks, sleeps and traps, over a default run.

use std::time::Instant;

use anyhow::{Context, Result};
use qperf_ci::{Target, quietly};

use super::analysis::report;
use super::guest::Guest;
use super::overhead::{cpu_seconds, timed};
use super::rig::Rig;
use super::spread::{ratios, shown};

/// Each has the function that dispatches system calls, and the argument with their number.
const KERNELS: [(Target, &str); 2] =
    [(Target::X86_64, "do_syscall_64:arg1"), (Target::Aarch64, "invoke_syscall:arg1")];
const CALL_COUNTS: [u64; 2] = [1_000_000, 10_000_000];

pub fn run(rig: &Rig) -> Result<()> {
    println!("Over a default run of the same build, in {} interleaved rounds\n", rig.plan.rounds);
    println!("| Linux | Flags | QEMU's CPU time | Whole command |\n|---|---|--:|--:|");
    KERNELS.into_iter().try_for_each(|(target, dispatcher)| on_linux(rig, target, dispatcher))?;
    println!(
        "\n| Traced calls | Recording | QEMU's peak memory | Analysis | Its peak memory |\n|--:|--:|--:|--:|--:|"
    );
    CALL_COUNTS.into_iter().try_for_each(|calls| at_scale(rig, calls))
}

fn on_linux(rig: &Rig, target: Target, dispatcher: &str) -> Result<()> {
    let mut common = rig.flags(Guest::Linux(target))?;
    common.extend(["--qemu".into(), timed(&rig.tools.qemu(target)?, rig.folder())?]);
    let variants = [
        String::new(),
        format!("--trace {dispatcher}"),
        "--lock mutex_lock,mutex_unlock".into(),
        "--event instructions --event off-cpu".into(),
        "--event instructions --event trap".into(),
    ];
    let sides = variants.each_ref().map(|more| {
        let flags =
            Vec::from_iter(common.iter().cloned().chain(more.split_whitespace().map(String::from)));
        move || {
            let began = Instant::now();
            quietly(rig.record(&rig.this, &flags))?;
            Ok((cpu_seconds(&rig.sh)?, began.elapsed().as_secs_f64()))
        }
    });
    // The first run fills the caches.
    sides[0]()?;
    let times = rig.interleave(sides.each_ref().map(|side| side as &dyn Fn() -> Result<_>))?;
    let [(default_cpu, default_wall), others @ ..]: [(Vec<_>, Vec<_>); 5] =
        times.map(|it| it.into_iter().unzip());
    for (flags, (cpu, wall)) in variants[1..].iter().zip(others) {
        let [cpu, wall] =
            [ratios(&cpu, &default_cpu), ratios(&wall, &default_wall)].map(|it| shown(it, 2, "×"));
        println!("| {} | `{flags}` | {cpu} | {wall} |", target.name());
    }
    Ok(())
}

fn at_scale(rig: &Rig, calls: u64) -> Result<()> {
    let (run, flags) =
        (rig.this.run, [rig.flags(Guest::Serving(calls))?, vec!["--trace=serve".into()]].concat());
    quietly(rig.record(&rig.this, &flags))?;
    let peak =
        rig.report(run)?["qemu"]["peak_memory_bytes"].as_f64().context("the run has no end")?;
    let bytes = rig.folder().join(run).join("qperf.bin").metadata()?.len();
    let (seconds, megabytes) = report(rig, &rig.this, run)?;
    println!(
        "| {calls} | {:.0} MB | {:.0} MB | {seconds:.2} s | {megabytes:.0} MB |",
        bytes as f64 / 1e6,
        peak / 1e6
    );
    Ok(())
}
