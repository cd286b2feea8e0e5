//! `cargo xtask test`: runs this repository's lints, and then its tests.

use std::num::NonZero;
use std::thread;

use anyhow::{Result, ensure};
use qperf_ci::{
    Program, Tools, demo, guests, quietly, repo_root, side_by_side, viewers, yardsticks,
};
use xshell::{Shell, cmd};

use crate::setup::Setup;

const SHELL_SCRIPTS: [&str; 13] = [
    ".ci/run",
    "ci/jobs/comment.sh",
    "ci/jobs/gate.sh",
    "ci/jobs/install.sh",
    "ci/prove-gate.sh",
    "ci/release/build.sh",
    "ci/release/pack.sh",
    "examples/linux/disk-workload.sh",
    "examples/linux/init",
    "examples/linux/mount-disk.sh",
    "examples/linux/system-workload.sh",
    "examples/linux/workload.sh",
    "xtask/harness/src/launcher/stand-in.sh",
];

type Lint = fn(&Tools) -> Result<()>;

/// The lints by name. The slowest come first, so that all cores finish at about the same time.
const LINTS: [(&str, Lint); 8] = [
    ("clippy", clippy),
    ("the page", viewers::lint),
    ("the demo kernel", demo::lint),
    ("the test guests", guests::lint),
    ("the benchmark's plugins", yardsticks::lint),
    ("rustfmt", rustfmt),
    ("shellcheck", shellcheck),
    ("actionlint", actionlint),
];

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
        let (sh, tools) = (shell_in_checkout()?, self.setup.tools());
        tools.prepare_for_tests()?;
        viewers::prepare(&tools)?;
        if sh.var_os("RUST_TEST_THREADS").is_none() {
            // The extra thread keeps the cores busy while a test waits for a time limit.
            let cores = thread::available_parallelism().map_or(1, NonZero::get);
            sh.set_var("RUST_TEST_THREADS", (cores + 1).to_string());
        }
        if self.full {
            return Ok(cmd!(sh, "cargo test --locked --workspace --tests -- --ignored").run()?);
        }
        lint(&tools)?;
        Ok(cmd!(sh, "cargo test --locked --workspace").run()?)
    }
}

/// Runs every lint, even after one has failed, and prints what each failure said.
fn lint(tools: &Tools) -> Result<()> {
    let failures = side_by_side(LINTS, |(name, lint)| {
        eprintln!("linting: {name}");
        let error = lint(tools).err()?;
        eprintln!("{error:#}");
        Some(name)
    });
    let failed: Vec<_> = failures.into_iter().flatten().collect();
    ensure!(failed.is_empty(), "these lints failed: {}", failed.join(", "));
    Ok(())
}

fn shell_in_checkout() -> Result<Shell> {
    let sh = Shell::new()?;
    sh.change_dir(repo_root());
    Ok(sh)
}

fn clippy(_: &Tools) -> Result<()> {
    let sh = shell_in_checkout()?;
    quietly(cmd!(sh, "cargo clippy --quiet --locked --workspace --all-targets -- -D warnings"))
}

fn rustfmt(_: &Tools) -> Result<()> {
    let sh = shell_in_checkout()?;
    quietly(cmd!(sh, "cargo fmt --all --check"))
}

fn shellcheck(tools: &Tools) -> Result<()> {
    let (sh, shellcheck) = (shell_in_checkout()?, tools.program(Program::Shellcheck)?);
    quietly(cmd!(sh, "{shellcheck} {SHELL_SCRIPTS...}"))
}

fn actionlint(tools: &Tools) -> Result<()> {
    let (sh, actionlint) = (shell_in_checkout()?, tools.program(Program::Actionlint)?);
    quietly(cmd!(sh, "{actionlint} .github/workflows/release.yml ci/github-comment.yml"))
}
