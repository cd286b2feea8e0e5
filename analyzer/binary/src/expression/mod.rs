//! Compiles the C-like expressions of `--task-id` and `--task-name` into steps for the plugin.

mod compile;
mod dies;
mod error;
mod parser;
mod proposals;
mod types;

pub use compile::Expressions;
pub use error::ExpressionError;
pub use proposals::Proposal;
