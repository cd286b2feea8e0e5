//! Runs git.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};

use qperf_analyzer::internal::text::printable;

use crate::error::GitError;

/// Git sets these for its hooks. In another work tree, they would lead back to the user's own.
pub const LOCAL_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"];

/// What git prints, without the last line end. It runs none of the repository's hooks.
pub fn git(folder: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<String, GitError> {
    let mut command = Command::new("git");
    command.args(["--no-optional-locks", "-c", "core.hooksPath=/dev/null"]).args(arguments);
    for name in LOCAL_VARIABLES {
        command.env_remove(name);
    }
    let output = command.current_dir(folder).stdin(Stdio::null()).output();
    let output = output.map_err(GitError::CannotRun)?;
    if output.status.success() {
        let text = String::from_utf8_lossy(&output.stdout);
        return Ok(text.strip_suffix('\n').unwrap_or(&text).into());
    }
    let words = Vec::from_iter(arguments.iter().map(|it| it.as_ref().to_string_lossy()));
    let said = String::from_utf8_lossy(&output.stderr);
    Err(GitError::Failed {
        command: printable(&words.join(" ")).into(),
        said: Vec::from_iter(said.lines().map(printable)).join("\n  "),
    })
}
