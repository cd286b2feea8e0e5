//! Writes files that are to be executed.

use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

use super::command;

/// Writes a script or a program that can be run at once.
///
/// Another process does the writing. If this one did, a child that another thread forked meanwhile
/// would inherit the open file, and running the file would fail with "text file busy".
pub fn write_executable(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let (sh, script) = (Shell::new()?, r#"cat >"$0" && chmod 755 "$0""#);
    command::run(cmd!(sh, "sh -c {script} {path}").stdin(contents))
}
