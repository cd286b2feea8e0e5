//! What `--deterministic` costs over plain `-icount`, when Linux runs a typed command on a disk.
//!
//! These are times on the wall clock, because a vCPU that waits for the harness uses no CPU time.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use qperf_ci::{Target, linux, linux_disk, quietly};

use super::guest::Guest;
use super::rig::{Rig, TIME_LIMIT};
use super::spread::{quartiles, ratios, shown};

const GUEST: Guest = Guest::LinuxWithDisk(Target::Aarch64);
/// What a user would add for a run that is as repeatable as QEMU alone makes it.
const PLAIN_ICOUNT: [&str; 7] = [
    "-icount",
    "shift=0,sleep=off,align=off",
    "-rtc",
    "clock=vm,base=2020-01-01",
    "-seed",
    "1",
    "-snapshot",
];

/// Seconds until the workload's last line.
#[derive(Clone, Copy)]
struct Times {
    from_start: f64,
    from_prompt: f64,
}

pub fn run(rig: &Rig) -> Result<()> {
    let rounds = rig.plan.rounds;
    println!("Linux's disk workload, over plain -icount, in {rounds} interleaved rounds\n");
    println!(
        "| vCPUs | Flags | Plain, whole run | With qperf | Plain, workload | With qperf |\n\
         |--:|---|--:|--:|--:|--:|"
    );
    for vcpus in [1, 2] {
        let mut flags = rig.flags(GUEST)?;
        flags.push(format!("--smp={vcpus}"));
        let command = qemu_command(rig, &flags)?;
        let [plain, sampled, exact] = rig.interleave([
            &|| plain(rig, &command),
            &|| deterministic(rig, &flags, &[]),
            &|| deterministic(rig, &flags, &["--exact"]),
        ])?;
        for (name, times) in [("--deterministic", sampled), ("--deterministic --exact", exact)] {
            let cells = |part: fn(&Times) -> f64| {
                let [ours, plain] = [&times, &plain].map(|it| Vec::from_iter(it.iter().map(part)));
                let ratio = shown(ratios(&ours, &plain), 2, "×");
                format!("{:.1} s | {ratio}", quartiles(plain)[1])
            };
            let (whole, workload) = (cells(|it| it.from_start), cells(|it| it.from_prompt));
            println!("| {vcpus} | `{name}` | {whole} | {workload} |");
        }
    }
    Ok(())
}

/// The command line that qperf builds when it is not asked to repeat. This also fills the caches.
fn qemu_command(rig: &Rig, flags: &[String]) -> Result<Vec<String>> {
    quietly(rig.command(&rig.this).args(["-q", "--out", rig.this.run, "--timeout=1"]).args(flags))?;
    Ok(serde_json::from_value(rig.report(rig.this.run)?["command"].clone())?)
}

fn plain(rig: &Rig, command: &[String]) -> Result<Times> {
    let console = rig.folder().join("plain.log");
    let mut qemu = Command::new("timeout");
    qemu.arg(TIME_LIMIT).args(command).args(PLAIN_ICOUNT).current_dir(rig.folder());
    let mut qemu = qemu.stdin(Stdio::piped()).stdout(File::create(&console)?).spawn()?;
    let mut keys = qemu.stdin.take().expect("it is piped");
    let type_command = || Ok(writeln!(keys, "{}; poweroff -f", linux_disk::WORKLOAD)?);
    watch(qemu, &console, type_command).with_context(|| format!("cannot time {command:?}"))
}

fn deterministic(rig: &Rig, flags: &[String], more: &[&str]) -> Result<Times> {
    let console = rig.folder().join(rig.this.run).join("console.log");
    rig.sh.remove_path(&console)?;
    let typed = ["--shell-prefix", linux::PROMPT, "--workload", linux_disk::WORKLOAD];
    let recording = rig.record(&rig.this, flags).args(typed).args(more);
    let mut qperf = Command::from(recording.args(["--deterministic", "--post-timeout=0"]));
    let started = qperf.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    watch(started, &console, || Ok(())).with_context(|| format!("cannot time {qperf:?}"))
}

/// Times a process that has just started by the lines in its console file, and waits for its end.
fn watch(
    mut process: Child,
    console: &Path,
    at_prompt: impl FnOnce() -> Result<()>,
) -> Result<Times> {
    let began = Instant::now();
    let prompted = await_text(&mut process, console, linux::PROMPT)?;
    at_prompt()?;
    let done = await_text(&mut process, console, linux_disk::SUCCESS)?;
    let status = process.wait()?;
    ensure!(status.success(), "it ended with {status}");
    Ok(Times {
        from_start: (done - began).as_secs_f64(),
        from_prompt: (done - prompted).as_secs_f64(),
    })
}

fn await_text(process: &mut Child, console: &Path, text: &str) -> Result<Instant> {
    loop {
        let ending = process.try_wait()?;
        if String::from_utf8_lossy(&fs::read(console).unwrap_or_default()).contains(text) {
            return Ok(Instant::now());
        }
        ensure!(ending.is_none(), "it ended before the guest printed {text:?}");
        thread::sleep(Duration::from_millis(10));
    }
}
