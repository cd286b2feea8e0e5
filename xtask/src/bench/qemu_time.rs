//! The CPU time of a QEMU that qperf starts, apart from qperf's own.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use xshell::Shell;

/// The variable that names the file for a QEMU's time, so that several can run at once.
pub const FILE_VARIABLE: &str = "QEMU_TIMES";
pub const USUAL_FILE: &str = "times";

/// A script that runs QEMU and leaves its CPU time in a file.
pub fn timed(qemu: &Path, folder: &Path) -> Result<String> {
    let script = folder.join(qemu.file_name().context("QEMU has no name")?);
    let quoted = qemu.display().to_string().replace('\'', r"'\''");
    fs::write(
        &script,
        format!(
            "#!/usr/bin/env bash\n'{quoted}' \"$@\"\nstatus=$?\nLC_ALL=C times >\"${{{FILE_VARIABLE}:-{USUAL_FILE}}}\"\nexit $status\n"
        ),
    )?;
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755))?;
    Ok(script.display().to_string())
}

/// Reads QEMU's CPU time from the output of the shell's `times`, whose second line has the user and system
/// time of its children, as in `0m1.234s 0m0.056s`.
pub fn cpu_seconds(sh: &Shell, file: &str) -> Result<f64> {
    let times = sh.read_file(file)?;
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
