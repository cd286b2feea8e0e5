//! The user's repository. qperf reads it, and adds only work trees that it takes away again.

mod command;
mod repository;
mod tree;
mod worktree;

pub use repository::{CommitFacts, Repository, checked_out};
pub use tree::Tree;
