//! Writes `flamegraph.html` and `diff.html`. Both are the page in `analyzer/page`, with different data.

mod code;
pub(crate) mod data;
pub(crate) mod diff;
mod html;
mod run;
mod stacks;
mod timed;

pub(crate) use html::html;
pub use run::page;
