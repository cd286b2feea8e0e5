//! Runs a case's `build`, the shell command that makes its kernel.

use std::io;
use std::process::{Command, ExitStatus, Stdio};

use super::config::Case;
use super::secrets::mask_secrets;
use crate::error::{Error, InputError};

impl Case {
    /// Runs the build command in the current folder, if the case has one.
    pub fn run_build(&self) -> Result<(), Error> {
        let Some(script) = &self.build else { return Ok(()) };
        build_outcome(script, build_command(script).status())
    }
}

/// The shell that runs `script`. It prints to standard error, as scripts parse qperf's standard output.
pub fn build_command(script: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script]).stdin(Stdio::null()).stdout(io::stderr());
    shell
}

pub fn build_outcome(script: &str, status: io::Result<ExitStatus>) -> Result<(), Error> {
    match status.map_err(Error::file("run", "/bin/sh".as_ref()))? {
        status if status.success() => Ok(()),
        status => Err(InputError::BuildFailed { status, script: mask_secrets(script) }.into()),
    }
}
