//! The user's repository, which qperf only reads, and private clones of it.

mod clone;
mod command;
mod repository;

pub use clone::check_out;
pub use command::{LOCAL_VARIABLES, git, git_paths, without_hooks};
pub use repository::{CommitFacts, Repository, checked_out, hidden_edits};
