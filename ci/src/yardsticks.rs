//! The two smallest plugins, with which the benchmark compares qperf.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::base::checkout::repo_root;
use crate::base::command;
use crate::install::packages::Program;
use crate::tools::Tools;

const C_FLAGS: [&str; 5] = ["-O2", "-fPIC", "-Wall", "-Wextra", "-Werror"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Yardstick {
    /// A plugin that attaches nothing.
    Empty,
    /// A plugin with only the addition and the test that any sampler of instructions needs in each block.
    Floor,
}

fn source() -> PathBuf {
    repo_root().join("ci/plugins/floor.c")
}

impl Yardstick {
    /// Builds the plugin in a folder, for this version of QEMU's plugin API.
    pub fn build(self, tools: &Tools, api: u32, folder: &Path) -> Result<PathBuf> {
        let (sh, clang, source) = (Shell::new()?, tools.program(Program::Clang)?, source());
        let macros =
            [format!("-DAPI={api}"), format!("-DCOUNTS={}", u8::from(self == Self::Floor))];
        let plugin = folder.join(format!("{self:?}-{api}.so"));
        command::run(cmd!(sh, "{clang} {C_FLAGS...} {macros...} -shared {source} -o {plugin}"))?;
        Ok(plugin)
    }
}

/// Runs clang-tidy on the plugins' source, with the guests' checks.
pub fn lint(tools: &Tools) -> Result<()> {
    let (sh, tidy, source) = (Shell::new()?, tools.program(Program::ClangTidy)?, source());
    let checks = repo_root().join("ci/guests/.clang-tidy");
    command::run(cmd!(
        sh,
        "{tidy} --quiet --config-file={checks} {source} -- {C_FLAGS...} -DAPI=4 -DCOUNTS=1"
    ))
}
