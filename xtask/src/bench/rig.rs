//! What every measurement works with: the programs, the tools and a folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use qperf_ci::{Tools, quietly};
use serde_json::Value;
use tempfile::TempDir;
use xshell::{Cmd, Shell};

use super::guest::Guest;

/// The time limit for each guest, in seconds.
pub const TIME_LIMIT: &str = "600";
/// The name of the folder that stands in for the user's cache.
pub const CACHE: &str = "cache";

/// The flags that say what is measured.
#[derive(clap::Args)]
pub struct Plan {
    /// Run only counted memory, stacks and heap, timed, repeatable, oldest QEMU, suite, names, start-up, analysis, scale, page, verdicts, soak, or the overhead rows with this text in their names
    #[arg(long, value_name = "TEXT")]
    pub only: Vec<String>,
    /// How often each row runs at least
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    pub rounds: u32,
    /// An overhead row runs on until its interval is within this many percent on each side
    #[arg(long, value_name = "PERCENT", default_value_t = 1.0)]
    pub precision: f64,
    /// Or until it has run this often
    #[arg(long, value_name = "N", default_value_t = 25)]
    pub most_rounds: u32,
    /// Compare the overhead rows with another plugin, given as QEMU's -plugin takes it
    #[arg(long, value_name = "PLUGIN", conflicts_with = "base")]
    pub against: Option<PathBuf>,
    /// Compare overhead and analysis with another checkout's target/release/cargo-qperf
    #[arg(long, value_name = "PATH")]
    pub base: Option<PathBuf>,
}

impl Plan {
    pub fn wants(&self, row: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|text| row.contains(text))
    }
}

/// One build of qperf.
pub struct Qperf {
    pub program: PathBuf,
    /// Each build has its own run folder, because it may not read what another wrote.
    pub run: &'static str,
}

pub struct Rig {
    pub plan: Plan,
    pub tools: Tools,
    pub sh: Shell,
    /// This checkout's qperf, as `cargo install` builds it.
    pub this: Qperf,
    pub folder: TempDir,
}

impl Rig {
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn flags(&self, guest: Guest) -> Result<Vec<String>> {
        self.tools.qemu(guest.target())?;
        guest.flags(&self.tools, self.folder())
    }

    pub fn command(&self, qperf: &Qperf) -> Cmd<'_> {
        self.sh.cmd(&qperf.program).quiet()
    }

    /// Records into the build's run folder.
    pub fn record(&self, qperf: &Qperf, flags: &[String]) -> Cmd<'_> {
        self.command(qperf).args(["-q", "--out", qperf.run, "--timeout", TIME_LIMIT]).args(flags)
    }

    /// The flags that record about this many samples, divided into phases if the guest is Linux.
    pub fn flags_for_samples(&self, guest: Guest, wanted: u64) -> Result<Vec<String>> {
        let mut flags = self.flags(guest)?;
        if let Guest::Linux(_) = guest {
            flags.extend(["--start-marker=START".into(), "--stop-marker=STOP".into()]);
        }
        quietly(self.record(&self.this, &flags))?;
        let period = self.sum_over_phases(self.this.run, "total")? / wanted;
        flags.push(format!("--period={period}"));
        Ok(flags)
    }

    /// Records about this many samples with this checkout's build.
    pub fn record_samples(&self, guest: Guest, wanted: u64) -> Result<()> {
        quietly(self.record(&self.this, &self.flags_for_samples(guest, wanted)?))
    }

    /// Runs each of the measurements in `sides` once a round. The order is reversed in every other round,
    /// so that a drift in the machine's speed favours none of them.
    pub fn interleave<T, const SIDES: usize>(
        &self,
        sides: [&dyn Fn() -> Result<T>; SIDES],
    ) -> Result<[Vec<T>; SIDES]> {
        let mut results = [const { Vec::new() }; SIDES];
        let mut order = Vec::from_iter(0..SIDES);
        for _ in 0..self.plan.rounds {
            for &side in &order {
                results[side].push(sides[side]()?);
            }
            order.reverse();
        }
        Ok(results)
    }

    pub fn report(&self, run: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.sh.read_file(format!("{run}/report.json"))?)?)
    }

    pub fn samples(&self, run: &str) -> Result<u64> {
        self.sum_over_phases(run, "samples")
    }

    fn sum_over_phases(&self, run: &str, field: &str) -> Result<u64> {
        let report = self.report(run)?;
        let phases = report["phases"].as_array().context("report.json has no phases")?;
        Ok(phases.iter().filter_map(|phase| phase[field].as_u64()).sum())
    }
}
