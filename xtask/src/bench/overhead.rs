//! QEMU's CPU time with qperf, over its CPU time without.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use qperf_ci::{Target, quietly};
use xshell::{Shell, cmd};

use super::guest::Guest;
use super::rig::{Qperf, Rig, TIME_LIMIT};
use super::spread::{fastest, quartiles, ratios, shown};

const EXACT: &[&str] = &["--deterministic", "--exact"];
const EXACT_AT_MARKERS: &[&str] =
    &["--deterministic", "--exact", "--start-marker", "START", "--stop-marker", "STOP"];
/// Next to no samples, which leaves what QEMU spends on the counter.
const COUNTER_ALONE: &[&str] = &["--period", "1000000000"];
/// With no more, a recording is mostly its header.
const FEW_SAMPLES: u64 = 100;
const LINUX: Guest = Guest::Linux(Target::Aarch64);

pub struct Row {
    pub name: &'static str,
    guest: Guest,
    flags: &'static [&'static str],
}

impl Row {
    pub fn has_several_events(&self) -> bool {
        self.flags.iter().filter(|flag| **flag == "--event").count() > 1
    }
}

const fn row(name: &'static str, guest: Guest, flags: &'static [&'static str]) -> Row {
    Row { name, guest, flags }
}

pub const ROWS: [Row; 21] = [
    row("bare metal: demo", Guest::Demo, &[]),
    row("bare metal: tiny functions", Guest::Calls, &[]),
    row("bare metal: a tight loop, 1 vCPU", Guest::Harts(1), &[]),
    row("bare metal: a tight loop, 2 vCPUs", Guest::Harts(2), &[]),
    row("bare metal: system calls", Guest::Traps, &[]),
    row("Linux: aarch64", LINUX, &[]),
    row("Linux: x86_64", Guest::Linux(Target::X86_64), &[]),
    row("Linux: riscv64", Guest::Linux(Target::Riscv64), &[]),
    row("counter alone, demo", Guest::Demo, COUNTER_ALONE),
    row("counter alone, Linux riscv64", Guest::Linux(Target::Riscv64), COUNTER_ALONE),
    row("exact, demo", Guest::Demo, EXACT),
    row("exact, Linux aarch64", LINUX, EXACT),
    row("exact with markers, Linux aarch64", LINUX, EXACT_AT_MARKERS),
    row("event wall, demo", Guest::Demo, &["--event", "wall"]),
    row("event mmio, demo", Guest::Demo, &["--event", "mmio"]),
    row("event call, demo", Guest::Demo, &["--event", "call:__rust_alloc"]),
    row("event wall, Linux aarch64", LINUX, &["--event", "wall"]),
    row("event mmio, Linux aarch64", LINUX, &["--event", "mmio"]),
    row("event call, Linux aarch64", LINUX, &["--event", "call:__kmalloc_noprof"]),
    row("three events, demo", Guest::Demo, &three_events("call:__rust_alloc")),
    row("three events, Linux aarch64", LINUX, &three_events("call:__kmalloc_noprof")),
];

const fn three_events(call: &'static str) -> [&'static str; 6] {
    ["--event", "instructions", "--event", "mmio", "--event", call]
}

pub fn run(rig: &Rig) -> Result<()> {
    let plan = &rig.plan;
    let rows: Vec<_> = ROWS.iter().filter(|row| plan.wants(row.name)).collect();
    if rows.is_empty() {
        return Ok(());
    }
    let peer = if plan.against.is_some() { ("| Other plugin ", "|--:") } else { ("", "") };
    println!("QEMU's CPU time over plain QEMU's, in {} interleaved rounds\n", plan.rounds);
    println!(
        "| Run | Plain QEMU | With qperf | Fastest over fastest | Bytes a sample {}|\n|---|--:|--:|--:|--:{}|",
        peer.0, peer.1
    );
    for row in rows {
        let guest = TimedGuest::new(rig, row)?;
        let (plain, profiled) = (|| guest.plain(None), || guest.profiled(&rig.this));
        let (plain, profiled, peer) = match &plan.against {
            None => {
                let [plain, profiled] = rig.interleave([&plain, &profiled])?;
                (plain, profiled, String::new())
            }
            Some(plugin) => {
                let other = || guest.plain(Some(plugin));
                let [plain, profiled, other] = rig.interleave([&plain, &profiled, &other])?;
                let peer = format!("| {} ", shown(ratios(&other, &plain), 2, "×"));
                (plain, profiled, peer)
            }
        };
        println!(
            "| {} | {:.1} s | {} | {:.2}× | {} {peer}|",
            row.name,
            quartiles(plain.clone())[1],
            shown(ratios(&profiled, &plain), 2, "×"),
            fastest(&profiled) / fastest(&plain),
            guest.bytes_a_sample(&rig.this)?
        );
    }
    println!();
    Ok(())
}

/// A row's guest, whose runs each give QEMU's CPU time in seconds.
pub struct TimedGuest<'a> {
    rig: &'a Rig,
    row: &'a Row,
    flags: Vec<String>,
    /// QEMU's command line without qperf.
    command: Vec<String>,
}

impl<'a> TimedGuest<'a> {
    pub fn new(rig: &'a Rig, row: &'a Row) -> Result<Self> {
        let qemu = timed(&rig.tools.qemu(row.guest.target())?, rig.folder())?;
        let mut flags = rig.flags(row.guest)?;
        flags.extend(["--qemu", &qemu].iter().chain(row.flags).map(|&flag| flag.to_owned()));
        // The first run fills the caches, and shows the command line that qperf builds.
        quietly(rig.record(&rig.this, &flags))?;
        let command = serde_json::from_value(rig.report(rig.this.run)?["command"].clone())?;
        Ok(Self { rig, row, flags, command })
    }

    pub fn profiled(&self, qperf: &Qperf) -> Result<f64> {
        quietly(self.rig.record(qperf, &self.flags))?;
        cpu_seconds(&self.rig.sh)
    }

    /// Runs QEMU without qperf, and with another plugin if one is given.
    pub fn plain(&self, plugin: Option<&Path>) -> Result<f64> {
        let (sh, command) = (&self.rig.sh, &self.command);
        let plugin = plugin.into_iter().flat_map(|plugin| ["-plugin".as_ref(), plugin]);
        quietly(cmd!(sh, "timeout {TIME_LIMIT} {command...} {plugin...}"))?;
        cpu_seconds(sh)
    }

    /// The figure for the build's last run, or an empty text where it would mislead.
    pub fn bytes_a_sample(&self, qperf: &Qperf) -> Result<String> {
        let bytes = self.rig.folder().join(qperf.run).join("qperf.bin").metadata()?.len();
        let samples = self.rig.samples(qperf.run)?;
        // `report.json` counts only the first event's samples.
        if samples <= FEW_SAMPLES || self.row.has_several_events() {
            return Ok(String::new());
        }
        Ok(format!("{:.1}", bytes as f64 / samples as f64))
    }
}

/// A script that runs QEMU and leaves its CPU time in the file `times`, for both sides alike.
pub fn timed(qemu: &Path, folder: &Path) -> Result<String> {
    let script = folder.join(qemu.file_name().context("QEMU has no name")?);
    let quoted = qemu.display().to_string().replace('\'', r"'\''");
    fs::write(
        &script,
        format!(
            "#!/usr/bin/env bash\n'{quoted}' \"$@\"\nstatus=$?\nLC_ALL=C times >times\nexit $status\n"
        ),
    )?;
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755))?;
    Ok(script.display().to_string())
}

/// The shell's second line has its children's user and system time, as in `0m1.234s 0m0.056s`.
pub fn cpu_seconds(sh: &Shell) -> Result<f64> {
    let times = sh.read_file("times")?;
    let seconds = |time: &str| {
        let (minutes, seconds) = time.strip_suffix('s')?.split_once('m')?;
        Some(60.0 * minutes.parse::<f64>().ok()? + seconds.parse::<f64>().ok()?)
    };
    let children = times.lines().nth(1).unwrap_or_default().split(' ');
    children
        .map(seconds)
        .sum::<Option<f64>>()
        .with_context(|| format!("cannot read the times {times:?}"))
}
