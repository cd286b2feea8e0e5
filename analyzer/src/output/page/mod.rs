//! `flamegraph.html` and `diff.html`: one page, whose source is in `analyzer/page`, over two kinds
//! of data.

mod code;
pub(crate) mod data;
pub(crate) mod diff;
mod html;
mod run;
mod stacks;
mod timed;

pub(crate) use html::html;
pub use run::page;
