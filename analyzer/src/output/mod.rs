//! One writer for each kind of output. Each is a function of a profile, or of one view of it.

mod annotation;
mod benchmarks;
mod callgrind;
mod categories;
mod coverage;
mod csv;
mod escape;
mod files;
mod firefox;
mod firefox_lines;
mod flamegraph;
mod folded;
mod markdown;
mod memory;
mod overview;
pub(crate) mod page;
mod perfetto;
mod pprof;
mod report;
mod run_profiles;
mod speedscope;
mod stats;
mod terminal;
mod text;
mod timings;
mod viewers;
mod window;

pub use annotation::annotation;
pub use escape::{code, prose};
pub use files::{PAGE_FILE, is_optional_report, report_files, report_names};
pub(crate) use flamegraph::render as render_flame_graph;
pub(crate) use folded::folded_name;
pub(crate) use overview::model_note;
pub use terminal::{hottest_table, terminal_summary};
pub use text::{call_tree, dtrace_stacks};
