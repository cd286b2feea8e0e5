//! Measures the overhead of `--symbols` on a Linux workload that runs kernel modules and user programs.
//! Runs that search those folders for symbols are compared with runs that are given only `vmlinux`.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use qperf_ci::{Target, linux, linux_system, quietly};

use super::guest::Guest;
use super::qemu_time::{USUAL_FILE, cpu_seconds, timed};
use super::rig::{Qperf, Rig};
use super::spread::{quartiles, ratios, shown};

struct Seconds {
    qemu_cpu: f64,
    /// On the wall clock, from qperf's start until its reports are written.
    whole: f64,
}

pub fn run(rig: &Rig) -> Result<()> {
    let rounds = rig.plan.rounds;
    println!("Linux's system workload, over vmlinux alone, in {rounds} interleaved rounds\n");
    println!(
        "| Linux | QEMU's CPU time | With --symbols | Whole command | With --symbols |\n\
         |---|--:|--:|--:|--:|"
    );
    for target in [Target::X86_64, Target::Aarch64] {
        let symbols = symbols_flags(&linux_system::fetch(&rig.tools, target)?.folders);
        let searching = || measure(rig, target, &symbols);
        // The first run fills the caches.
        searching()?;
        let [alone, searching] = rig.interleave([&|| measure(rig, target, &[]), &searching])?;
        let cells = |part: fn(&Seconds) -> f64| {
            let [ours, alone] = [&searching, &alone].map(|it| Vec::from_iter(it.iter().map(part)));
            let ratio = shown(ratios(&ours, &alone), 2, "×");
            format!("{:.1} s | {ratio}", quartiles(alone)[1])
        };
        println!("| {} | {} | {} |", target.name(), cells(|it| it.qemu_cpu), cells(|it| it.whole));
    }
    Ok(())
}

pub fn symbols_flags(folders: &[PathBuf]) -> Vec<String> {
    folders.iter().map(|folder| format!("--symbols={}", folder.display())).collect()
}

fn measure(rig: &Rig, target: Target, more: &[String]) -> Result<Seconds> {
    // This also gives each run a fresh disk.
    let flags = rig.flags(Guest::LinuxSystem(target))?;
    let qemu = timed(&rig.tools.qemu(target)?, rig.folder())?;
    // Runs with and without `--symbols` have separate output folders. Each run overwrites the previous
    // one of its kind, as a user's next run would.
    let run = if more.is_empty() { "alone" } else { "searching" };
    let typed = ["--shell-prefix", linux::PROMPT, "--workload", linux_system::WORKLOAD];
    let recording = rig.record(&Qperf { program: rig.this.program.clone(), run }, &flags);
    let recording = recording.args(["--qemu", &qemu, "--post-timeout=0"]).args(typed).args(more);
    let began = Instant::now();
    quietly(recording)?;
    let whole = began.elapsed().as_secs_f64();
    let console = rig.sh.read_binary_file(format!("{run}/console.log"))?;
    let has_succeeded = String::from_utf8_lossy(&console).contains(linux_system::SUCCESS);
    ensure!(has_succeeded, "the workload failed on {}", target.name());
    Ok(Seconds { qemu_cpu: cpu_seconds(&rig.sh, USUAL_FILE)?, whole })
}
