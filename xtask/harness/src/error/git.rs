//! Commits that cannot be found, built or told apart.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("cannot run git: {0}; install it")]
    CannotRun(io::Error),

    #[error("`git {command}` failed: {said}")]
    Failed { command: String, said: String },

    #[error("other commits are built from a git repository; run this in one\n  git said: {0}")]
    NoRepository(String),

    #[error("there is no commit {0:?} here; fetch it, or clone with more history")]
    NoCommit(String),

    #[error(
        "{good} is not an ancestor of {bad}; name the older commit first, or start from \
         `git merge-base` of the two"
    )]
    NotAncestor { good: String, bad: String },

    #[error(
        "commit {commit} could not be measured: {cause}\n  its work tree has only what is \
         committed, so the case's `build` must make or fetch the rest"
    )]
    Unmeasured { commit: String, cause: String },

    #[error(
        "the guest boots {}, which its build did not write, so one kernel would be compared with \
         itself; name the kernel by a path in the repository, and give the case a `build`",
        .0.display()
    )]
    SharedKernel(PathBuf),

    #[error("{bad} breaks no limit against {good}, so there is nothing to find; tighten the limit")]
    NoRegression { good: String, bad: String },

    #[error("{good} already breaks a limit, so start from an older commit: {breach}")]
    BadFromStart { good: String, breach: String },

    #[error(
        "the limit first breaks at one of these, and all but the last were skipped:\n  {}",
        .0.join("\n  ")
    )]
    Undecided(Vec<String>),
}
