//! `flamegraph.html` and `diff.html`: one page, whose source is in `analyzer/page`, over two kinds
//! of data.

pub(crate) mod data;
mod html;
mod run;
mod sources;
mod timed;

pub(crate) use html::html;
pub use run::page;
