//! What it costs to time calls, locks, sleeps and traps, over a default run.

use std::time::Instant;

use anyhow::{Context, Result};
use qperf_ci::{Target, quietly};

use super::analysis::report;
use super::guest::Guest;
use super::qemu_time::{USUAL_FILE, cpu_seconds, timed};
use super::rig::Rig;
use super::spread::{ratios, shown};

/// The function that dispatches system calls, with the argument that has their number.
const X86_64_CALLS: &str = "--trace do_syscall_64:arg1";
const AARCH64_CALLS: &str = "--trace invoke_syscall:arg1";
const LOCK: &str = "--lock mutex_lock,mutex_unlock";
const OFF_CPU: &str = "--event instructions --event off-cpu";
const TRAP: &str = "--event instructions --event trap";
const CALL_COUNTS: [u64; 2] = [1_000_000, 10_000_000];

pub fn run(rig: &Rig) -> Result<()> {
    println!("Over a default run of the same build, in {} interleaved rounds\n", rig.plan.rounds);
    println!("| Linux | Flags | QEMU's CPU time | Whole command |\n|---|---|--:|--:|");
    on_linux(rig, Target::X86_64, "", ["", X86_64_CALLS, LOCK, OFF_CPU, TRAP])?;
    on_linux(rig, Target::Aarch64, "", ["", AARCH64_CALLS, LOCK, OFF_CPU, TRAP])?;
    on_linux(rig, Target::Aarch64, "--deterministic --smp 2", ["", AARCH64_CALLS])?;
    println!(
        "\n| Traced calls | Recording | QEMU's peak memory | Analysis | Its peak memory |\n|--:|--:|--:|--:|--:|"
    );
    CALL_COUNTS.into_iter().try_for_each(|calls| at_scale(rig, calls))
}

/// Compares runs of Linux that have the `shared` flags and one each of `own`. The first is the reference.
fn on_linux<const SIDES: usize>(
    rig: &Rig,
    target: Target,
    shared: &str,
    own: [&str; SIDES],
) -> Result<()> {
    let mut common = rig.flags(Guest::Linux(target))?;
    common.extend(["--qemu".into(), timed(&rig.tools.qemu(target)?, rig.folder())?]);
    let sides = own.map(|own| {
        let more = shared.split_whitespace().chain(own.split_whitespace());
        let flags = Vec::from_iter(common.iter().cloned().chain(more.map(String::from)));
        move || {
            let began = Instant::now();
            quietly(rig.record(&rig.this, &flags))?;
            Ok((cpu_seconds(&rig.sh, USUAL_FILE)?, began.elapsed().as_secs_f64()))
        }
    });
    // The first run fills the caches.
    sides[0]()?;
    let times = rig.interleave(sides.each_ref().map(|side| side as &dyn Fn() -> Result<_>))?;
    let times: [(Vec<_>, Vec<_>); SIDES] = times.map(|rounds| rounds.into_iter().unzip());
    for (flags, (cpu, wall)) in own.iter().zip(&times).skip(1) {
        let [cpu, wall] =
            [ratios(cpu, &times[0].0), ratios(wall, &times[0].1)].map(|it| shown(it, 2, "×"));
        let linux = format!("{} {shared}", target.name());
        println!("| {} | `{flags}` | {cpu} | {wall} |", linux.trim_end());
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
