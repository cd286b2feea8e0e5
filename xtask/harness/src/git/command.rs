//! Runs git without the user's hooks, and without the variables that would redirect it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use itertools::Itertools;
use qperf_analyzer::internal::text::printable;

use crate::error::GitError;

/// Git sets these variables for its hooks, one of which may have started qperf. In a private clone
/// they would point git at the user's repository.
pub const LOCAL_VARIABLES: [&str; 6] = [
    "GIT_OBJECT_DIRECTORY",
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_PREFIX",
];

/// The variable that keeps git, and each git that a build starts, from running the user's hooks.
pub fn without_hooks() -> (OsString, OsString) {
    const NAME: &str = "GIT_CONFIG_PARAMETERS";
    static SETTINGS: LazyLock<OsString> = LazyLock::new(|| {
        let mut text = String::from("'core.hooksPath=/dev/null' 'core.fsmonitor='");
        let list = ["config", "--name-only", "--get-regexp", r"^hook\..*\.event$"];
        let hooks = Command::new("git").args(list).output().map(|it| it.stdout).unwrap_or_default();
        let keys = String::from_utf8_lossy(&hooks);
        for hook in keys.lines().filter_map(|it| it.strip_suffix("event")) {
            text += &format!(" '{}enabled'='false'", hook.replace('\'', r"'\''"));
        }
        format!("{} {text}", std::env::var(NAME).unwrap_or_default()).trim_start().into()
    });
    (NAME.into(), SETTINGS.clone())
}

/// The paths that git lists, for `arguments` that have `-z`.
pub fn git_paths(folder: &Path, arguments: &[&str]) -> Result<Vec<PathBuf>, GitError> {
    Ok(git(folder, arguments)?.split_terminator('\0').map(PathBuf::from).collect())
}

/// Runs git in `folder`, and gives its output without the last line end.
pub fn git(folder: &Path, arguments: &[&str]) -> Result<String, GitError> {
    let mut command = Command::new("git");
    command.arg("--no-optional-locks").args(arguments).envs([without_hooks()]);
    // qperf writes a private clone's references itself, as plain files.
    command.env("GIT_DEFAULT_REF_FORMAT", "files");
    for name in LOCAL_VARIABLES {
        command.env_remove(name);
    }
    let output = command.current_dir(folder).stdin(Stdio::null()).output();
    let output = output.map_err(GitError::CannotRun)?;
    if output.status.success() {
        let text = String::from_utf8_lossy(&output.stdout);
        return Ok(text.strip_suffix('\n').unwrap_or(&text).into());
    }
    let said = String::from_utf8_lossy(&output.stderr).lines().map(printable).join("\n  ");
    Err(GitError::Failed { command: printable(&arguments.join(" ")).into(), said })
}
