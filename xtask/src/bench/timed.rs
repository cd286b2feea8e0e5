//! What it costs to time calls, locks, sleeps and traps, over a default run.

use anyhow::{Context, Result};
use qperf_ci::{Target, quietly};

use super::analysis::report;
use super::guest::Guest;
use super::on_linux::on_linux;
use super::rig::Rig;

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
