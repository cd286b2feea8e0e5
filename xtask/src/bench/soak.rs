//! QEMU's memory while a guest rewrites its code, and the translation cache is flushed over and over.

use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::guest::Guest;
use super::rig::Rig;

const MINUTES: u64 = 10;
const RUNS: [(&str, &[&str]); 2] = [("sampled", &[]), ("exact", &["--exact"])];

pub fn run(rig: &Rig) -> Result<()> {
    let flags = rig.flags(Guest::Rewriter)?;
    let start = |(name, more): (&str, &[&str])| {
        let qperf = rig.command(&rig.this).args(&flags).args(more).args(["--out", name]).args([
            format!("--timeout={}", 60 * MINUTES + 10),
            format!("--qemu-arg=-pidfile {name}.pid"),
            "--qemu-arg=-accel tcg,tb-size=8".into(),
        ]);
        Command::from(qperf).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    };
    let running: Vec<_> = RUNS.into_iter().map(start).collect::<Result<_, _>>()?;
    println!("QEMU's resident memory under rewritten code, with a translation cache of 8 MiB\n");
    println!("| Minute | Sampled | With `--exact` |\n|--:|--:|--:|");
    for minute in 1..=MINUTES {
        thread::sleep(Duration::from_secs(60));
        let [sampled, exact] = RUNS.map(|(name, _)| resident_megabytes(rig, name));
        println!("| {minute} | {:.1} MB | {:.1} MB |", sampled?, exact?);
    }
    for mut qperf in running {
        ensure!(qperf.wait()?.success(), "qperf failed during the soak");
    }
    Ok(())
}

fn resident_megabytes(rig: &Rig, name: &str) -> Result<f64> {
    let process = rig.sh.read_file(format!("{name}.pid")).context("QEMU has ended early")?;
    let status = rig.sh.read_file(format!("/proc/{}/status", process.trim()))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    Ok(line.context("QEMU has no VmRSS")?.trim().parse::<f64>()? * 1024.0 / 1e6)
}
