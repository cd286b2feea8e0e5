//! Finding and running other programs.

use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};

/// Runs a command silently and returns its standard output. If it fails, the error holds what it
/// printed, so that parallel callers do not mix their diagnostics.
pub(crate) fn read(command: Cmd<'_>) -> Result<String> {
    let command = command.quiet().ignore_status();
    let output = command.output()?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "`{command}` failed ({})\n{stdout}{}",
        output.status,
        stderr.trim_end()
    );
    Ok(stdout.trim_end().to_owned())
}

/// Runs a command whose output matters only if it fails.
pub fn run(command: Cmd<'_>) -> Result<()> {
    read(command).map(drop)
}

/// A command that runs `program` as root, through sudo if need be.
pub(crate) fn as_root<'a>(sh: &'a Shell, program: &str) -> Result<Cmd<'a>> {
    let user = read(cmd!(sh, "id -u")).context("cannot tell who is running qperf")?;
    if user == "0" {
        return Ok(cmd!(sh, "{program}"));
    }
    ensure!(exists("sudo"), "installing packages needs root, and there is no sudo");
    Ok(cmd!(sh, "sudo {program}"))
}

/// The executables called `name` on `PATH`, in order.
pub(crate) fn on_path(name: &str) -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .map(|dir| dir.join(name))
        .filter(|path| is_executable(path))
        .collect()
}

pub(crate) fn exists(name: &str) -> bool {
    !on_path(name).is_empty()
}

pub(crate) fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
