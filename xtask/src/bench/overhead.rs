//! QEMU's CPU time with qperf, over its CPU time without.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use qperf_ci::{Target, quietly};
use xshell::{Shell, cmd};

use super::guest::Guest;
use super::spread::{quartiles, shown};
use super::{Rig, TIME_LIMIT};

const EXACT: &[&str] = &["--deterministic", "--exact"];
const EXACT_AT_MARKERS: &[&str] =
    &["--deterministic", "--exact", "--start-marker", "START", "--stop-marker", "STOP"];
/// Next to no samples, which leaves what QEMU spends on the counter.
const COUNTER_ALONE: &[&str] = &["--period", "1000000000"];
/// With no more, a recording is mostly its header.
const FEW_SAMPLES: u64 = 100;
const LINUX: Guest = Guest::Linux(Target::Aarch64);

const ROWS: [(&str, Guest, &[&str]); 18] = [
    ("bare metal: demo", Guest::Demo, &[]),
    ("bare metal: tiny functions", Guest::Calls, &[]),
    ("bare metal: a tight loop, 1 vCPU", Guest::Harts(1), &[]),
    ("bare metal: a tight loop, 2 vCPUs", Guest::Harts(2), &[]),
    ("Linux: aarch64", LINUX, &[]),
    ("Linux: x86_64", Guest::Linux(Target::X86_64), &[]),
    ("Linux: riscv64", Guest::Linux(Target::Riscv64), &[]),
    ("counter alone, demo", Guest::Demo, COUNTER_ALONE),
    ("counter alone, Linux riscv64", Guest::Linux(Target::Riscv64), COUNTER_ALONE),
    ("exact, demo", Guest::Demo, EXACT),
    ("exact, Linux aarch64", LINUX, EXACT),
    ("exact with markers, Linux aarch64", LINUX, EXACT_AT_MARKERS),
    ("event wall, demo", Guest::Demo, &["--event", "wall"]),
    ("event mmio, demo", Guest::Demo, &["--event", "mmio"]),
    ("event call, demo", Guest::Demo, &["--event", "call:__rust_alloc"]),
    ("event wall, Linux aarch64", LINUX, &["--event", "wall"]),
    ("event mmio, Linux aarch64", LINUX, &["--event", "mmio"]),
    ("event call, Linux aarch64", LINUX, &["--event", "call:__kmalloc_noprof"]),
];

pub fn run(rig: &Rig) -> Result<()> {
    let Rig { bench, sh, .. } = rig;
    let rows: Vec<_> = ROWS.into_iter().filter(|(name, ..)| bench.wants(name)).collect();
    if rows.is_empty() {
        return Ok(());
    }
    let peer = if bench.against.is_some() { ("| Other plugin ", "|--:") } else { ("", "") };
    println!("QEMU's CPU time over plain QEMU's, in {} interleaved rounds\n", bench.rounds);
    println!(
        "| Run | Plain QEMU | With qperf | Fastest over fastest | Bytes a sample {}|\n|---|--:|--:|--:|--:{}|",
        peer.0, peer.1
    );
    for (name, guest, flags) in rows {
        let qemu = timed(&rig.tools.qemu(guest.target())?, rig.folder())?;
        let guest = rig.flags(guest)?;
        let profiled = || {
            quietly(rig.record(&guest).args(["--qemu", &qemu]).args(flags))?;
            cpu_seconds(sh)
        };
        // The first run fills the caches, and shows the command line that qperf builds.
        profiled()?;
        let command: Vec<String> = serde_json::from_value(rig.report("run")?["command"].clone())?;
        let plain = |plugin: Option<&Path>| {
            let (command, plugin) =
                (&command, plugin.into_iter().flat_map(|plugin| ["-plugin".as_ref(), plugin]));
            quietly(cmd!(sh, "timeout {TIME_LIMIT} {command...} {plugin...}"))?;
            cpu_seconds(sh)
        };

        let (mut times, mut ours, mut theirs) = (Vec::new(), Vec::new(), Vec::new());
        for round in 0..bench.rounds {
            // Alternating the order keeps a drifting machine from favouring either side.
            let (without, with) = if round % 2 == 0 {
                (plain(None)?, profiled()?)
            } else {
                swap((profiled()?, plain(None)?))
            };
            times.push(without);
            ours.push(with);
            if let Some(plugin) = &bench.against {
                theirs.push(plain(Some(plugin))? / without);
            }
        }
        let bytes = rig.folder().join("run/qperf.bin").metadata()?.len();
        let samples = Some(rig.samples("run")?).filter(|&samples| samples > FEW_SAMPLES);
        let size = samples.map(|samples| format!("{:.0}", bytes as f64 / samples as f64));
        // A busy host only ever adds time, so the fastest runs are the least disturbed.
        let fastest = |times: &[f64]| times.iter().copied().fold(f64::INFINITY, f64::min);
        let best = fastest(&ours) / fastest(&times);
        let ours = ours.iter().zip(&times).map(|(with, without)| with / without).collect();
        let (time, size) = (quartiles(times)[1], size.unwrap_or_default());
        let theirs = if theirs.is_empty() {
            String::new()
        } else {
            format!("| {} ", shown(theirs, 2, "×"))
        };
        println!(
            "| {name} | {time:.1} s | {} | {best:.2}× | {size} {theirs}|",
            shown(ours, 2, "×")
        );
    }
    println!();
    Ok(())
}

fn swap<T>((first, second): (T, T)) -> (T, T) {
    (second, first)
}

/// A script that runs QEMU and leaves its CPU time in the file `times`, for both sides alike.
fn timed(qemu: &Path, folder: &Path) -> Result<String> {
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
fn cpu_seconds(sh: &Shell) -> Result<f64> {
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
