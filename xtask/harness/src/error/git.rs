//! The errors of `check --base` and `bisect`: commits that cannot be found, built or told apart.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("cannot run git: {0}; install it")]
    CannotRun(io::Error),

    #[error("`git {command}` failed: {said}")]
    Failed { command: String, said: String },

    #[error(
        "building another commit needs a git repository; run qperf inside one\n  git said: {0}"
    )]
    NoRepository(String),

    #[error("there is no commit {0:?} here; fetch it, or clone with more history")]
    NoCommit(String),

    #[error(
        "this clone is too shallow to show where HEAD forked from {0}, whose later commits would count \
         against the change; run `git fetch --unshallow` first"
    )]
    NoFork(String),

    #[error(
        "{good} is not an ancestor of {bad}; name the older commit first, or start from \
         `git merge-base` of the two"
    )]
    NotAncestor { good: String, bad: String },

    #[error("{text}\n  {}", cure_for_build(missing.as_deref()))]
    Unbuilt { text: String, missing: Option<PathBuf> },

    #[error(
        "the output {} is outside the repository, so both builds would overwrite yours, and one \
         kernel could be compared with itself; build to a relative path in the repository\n  \
         if that folder is beside the repository, add it to the case's `include` instead",
        .0.display()
    )]
    OutsideOutput(PathBuf),

    #[error("cannot include {}; name a file or a folder in the repository or beside it, by a relative path", .0.display())]
    CannotInclude(PathBuf),

    #[error(
        "the guest boots {}, which its build did not write, so one kernel would be compared with \
         itself; name the kernel by a path in the repository, and give the case a `build`",
        .0.display()
    )]
    SharedKernel(PathBuf),

    #[error(
        "the guest was compiled from {}, and not from the commit's own copy, so one source would be \
         compared with itself; make the build use relative paths for its sources and objects\n  \
         if it shares a folder with your own build, remove your own objects from that folder",
        .0.display()
    )]
    SharedSource(PathBuf),

    #[error("{} is older than its header {}, so a stale build would be measured; build it again \
             from clean", kernel.display(), header.display())]
    Stale { header: PathBuf, kernel: PathBuf },

    #[error("{bad} breaks no limit against {good}, so there is nothing to find; tighten the limit")]
    NoRegression { good: String, bad: String },

    #[error("the limit first breaks at one of these commits, of which only the last could be \
             judged:\n  {}", .0.join("\n  "))]
    Undecided(Vec<String>),
}

/// Advice for a failed build. `missing` is a path in its log that the user has and the clone lacks.
fn cure_for_build(missing: Option<&Path>) -> String {
    let Some(path) = missing else {
        return "commits are built in a clean clone; if the build needs untracked files, such as \
                .config or ../sdk, add them to the case's `include`"
            .into();
    };
    format!(
        "git does not track {path:?}, so the clean clone lacks it; if the build reads it, set \
         include = [{path:?}]\n  if the build only writes there, have `build` create it"
    )
}
