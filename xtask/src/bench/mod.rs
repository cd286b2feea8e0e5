//! `cargo xtask bench`.

mod analysis;
mod base;
mod counted;
mod guest;
mod interval;
mod memory;
mod names;
mod oldest_qemu;
mod on_linux;
mod overhead;
mod page;
mod qemu_time;
mod race;
mod repeatable;
mod rig;
mod rows;
mod soak;
mod spread;
mod start_up;
mod suite;
mod timed;
mod verdicts;

use anyhow::{Context, Result};
use qperf_ci::repo_root;
use xshell::{Shell, cmd};

use crate::Setup;
use rig::{CACHE, Plan, Qperf, Rig};

type Measurement = fn(&Rig) -> Result<()>;

const AFTER_OVERHEAD: [(&str, Measurement); 13] = [
    ("counted memory", counted::run),
    ("stacks and heap", memory::run),
    ("timed", timed::run),
    ("repeatable", repeatable::run),
    ("oldest QEMU", oldest_qemu::run),
    ("suite", suite::run),
    ("names", names::run),
    ("start-up", start_up::run),
    ("analysis", analysis::of_linux),
    ("scale", analysis::at_scale),
    ("page", page::run),
    ("verdicts", verdicts::run),
    ("soak", soak::run),
];

#[derive(clap::Args)]
pub struct Bench {
    #[command(flatten)]
    plan: Plan,
    #[command(flatten)]
    setup: Setup,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        let base = self.plan.base.as_deref().map(base::locate).transpose()?;
        let (sh, folder) = (Shell::new()?, tempfile::tempdir()?);
        sh.change_dir(repo_root());
        cmd!(sh, "cargo build --quiet --release --locked --package cargo-qperf").quiet().run()?;
        let xtask = std::env::current_exe()?;
        let target = xtask.ancestors().nth(2).context("xtask is not in a target folder")?;
        sh.change_dir(folder.path());
        sh.set_var("XDG_CACHE_HOME", folder.path().join(CACHE));
        let this = Qperf { program: target.join("release/cargo-qperf"), run: "run" };
        let rig = Rig { plan: self.plan, tools: self.setup.tools(), sh, this, folder };
        if let Some(base) = base {
            return base::compare(&rig, &base);
        }
        overhead::run(&rig)?;
        for (_, measure) in AFTER_OVERHEAD.iter().filter(|(name, _)| rig.plan.wants(name)) {
            measure(&rig)?;
            println!();
        }
        Ok(())
    }
}
