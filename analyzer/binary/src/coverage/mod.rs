//! Turns the counts of a binary's instructions into counts of its source lines and functions, those
//! that never ran included.

mod declarations;
mod read;
mod rows;
mod scopes;
mod source_file;

pub use read::line_counts;
pub use source_file::{FunctionCount, SourceCounts};
