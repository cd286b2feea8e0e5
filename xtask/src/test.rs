//! `cargo xtask test`.

use anyhow::{Context, Result};
use qperf_ci::{Program, Target, Tools, demo, guests, repo_root, viewers};
use xshell::{Shell, cmd};

use crate::Setup;

const SHELL_SCRIPTS: [&str; 4] =
    [".ci/run", "ci/regression.sh", "examples/linux/init", "examples/linux/workload.sh"];

#[derive(clap::Args)]
pub struct Test {
    /// Run the other tests: those that download Linux or more QEMU releases, build qperf again, or mount a disk
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    setup: Setup,
}

impl Test {
    pub fn run(self) -> Result<()> {
        let (sh, tools) = (Shell::new()?, self.setup.tools());
        sh.change_dir(repo_root());
        tools.prepare(&Target::ALL, &Program::ALL)?;
        viewers::prepare(&tools)?;
        if self.full {
            return Ok(cmd!(sh, "cargo test --locked --workspace --tests -- --ignored").run()?);
        }
        lint(&sh, &tools)?;
        Ok(cmd!(sh, "cargo test --locked --workspace").run()?)
    }
}

fn lint(sh: &Shell, tools: &Tools) -> Result<()> {
    let (shellcheck, actionlint) =
        (tools.program(Program::Shellcheck)?, tools.program(Program::Actionlint)?);
    cmd!(sh, "cargo fmt --all --check").run()?;
    cmd!(sh, "cargo clippy --locked --workspace --all-targets -- -D warnings").run()?;
    cmd!(sh, "{shellcheck} {SHELL_SCRIPTS...}").run()?;
    cmd!(sh, "{actionlint} ci/github-workflow.yml").run()?;
    demo::lint(tools).context("the demo kernel fails its checks")?;
    guests::lint(tools).context("a test guest fails its checks")?;
    viewers::lint(tools).context("the page's source fails its checks")
}
