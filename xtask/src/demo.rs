//! `cargo xtask demo`, the build command of this repository's own `qperf.toml`.

use std::path::Path;

use anyhow::Result;
use qperf_ci::{Target, Tools, demo};
use xshell::Shell;

/// Builds the source in the current folder and not that of xtask's own checkout, so that one xtask
/// can build both commits that `check --base` compares.
pub fn build(tools: &Tools) -> Result<()> {
    let source = Path::new("examples/demo-kernel");
    let elf = demo::build_from(tools, Target::Riscv64, source, Path::new("target/demo"))?;
    Ok(Shell::new()?.copy_file(elf, "target/demo.elf")?)
}
