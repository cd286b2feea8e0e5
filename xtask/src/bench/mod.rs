//! `cargo xtask bench`.

mod analysis;
mod guest;
mod overhead;
mod page;
mod soak;
mod spread;
mod start_up;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use qperf_ci::{Tools, quietly, repo_root};
use serde_json::Value;
use tempfile::TempDir;
use xshell::{Cmd, Shell, cmd};

use crate::Setup;
use guest::Guest;

/// For each guest, in seconds.
const TIME_LIMIT: &str = "600";

type Measurement = fn(&Rig) -> Result<()>;

const AFTER_OVERHEAD: [(&str, Measurement); 5] = [
    ("start-up", start_up::run),
    ("analysis", analysis::of_linux),
    ("scale", analysis::at_scale),
    ("page", page::run),
    ("soak", soak::run),
];

#[derive(clap::Args)]
pub struct Bench {
    /// Run only start-up, analysis, scale, page, soak, or the overhead rows with this text in their names
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// How often each row runs
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Also measure another plugin, given as QEMU's -plugin takes it
    #[arg(long, value_name = "PLUGIN")]
    against: Option<PathBuf>,
    #[command(flatten)]
    setup: Setup,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        let (sh, folder) = (Shell::new()?, tempfile::tempdir()?);
        sh.change_dir(repo_root());
        cmd!(sh, "cargo build --quiet --release --locked --package cargo-qperf").quiet().run()?;
        let xtask = std::env::current_exe()?;
        let target = xtask.ancestors().nth(2).context("xtask is not in a target folder")?;
        sh.change_dir(folder.path());
        let (qperf, tools) = (target.join("release/cargo-qperf"), self.setup.tools());
        let rig = Rig { bench: self, tools, sh, qperf, folder };
        overhead::run(&rig)?;
        for (_, measure) in AFTER_OVERHEAD.iter().filter(|(name, _)| rig.bench.wants(name)) {
            measure(&rig)?;
            println!();
        }
        Ok(())
    }

    fn wants(&self, row: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|text| row.contains(text))
    }
}

/// qperf as `cargo install` builds it, and a folder to run it in.
struct Rig {
    bench: Bench,
    tools: Tools,
    sh: Shell,
    qperf: PathBuf,
    folder: TempDir,
}

impl Rig {
    fn folder(&self) -> &Path {
        self.folder.path()
    }

    fn flags(&self, guest: Guest) -> Result<Vec<String>> {
        self.tools.qemu(guest.target())?;
        guest.flags(&self.tools, self.folder())
    }

    fn qperf(&self) -> Cmd<'_> {
        self.sh.cmd(&self.qperf).quiet()
    }

    /// Records into the folder `run`.
    fn record(&self, flags: &[String]) -> Cmd<'_> {
        self.qperf().args(["-q", "--out", "run", "--timeout", TIME_LIMIT]).args(flags)
    }

    /// Records about this many samples into the folder `run`, cut into phases if it is Linux.
    fn record_samples(&self, guest: Guest, wanted: u64) -> Result<()> {
        let mut flags = self.flags(guest)?;
        if let Guest::Linux(_) = guest {
            flags.extend(["--start-marker=START".into(), "--stop-marker=STOP".into()]);
        }
        quietly(self.record(&flags))?;
        let period = self.sum_over_phases("run", "total")? / wanted;
        quietly(self.record(&flags).arg(format!("--period={period}")))
    }

    fn report(&self, run: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.sh.read_file(format!("{run}/report.json"))?)?)
    }

    fn samples(&self, run: &str) -> Result<u64> {
        self.sum_over_phases(run, "samples")
    }

    fn sum_over_phases(&self, run: &str, field: &str) -> Result<u64> {
        let report = self.report(run)?;
        let phases = report["phases"].as_array().context("report.json has no phases")?;
        Ok(phases.iter().filter_map(|phase| phase[field].as_u64()).sum())
    }
}
