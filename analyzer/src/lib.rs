//! Turns a qperf recording into named stacks, statistics and flame graphs.
//!
//! ```no_run
//! use qperf_analyzer::{Options, Profile, Selection};
//!
//! let kernel = "kernel.elf".parse()?;
//! let profile = Profile::open("qperf.bin".as_ref(), &[kernel], &Options::default())?;
//! let view = profile.view(Selection::Whole);
//! for function in view.functions().iter().take(5) {
//!     println!("{} {}", function.own, function.name);
//! }
//! std::fs::write("stack.folded", view.folded())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod advice;
mod compare;
mod error;
mod names;
mod options;
mod output;
mod patterns;
mod profile;
mod run;
mod text;
mod view;
mod window;

pub use error::Error;
pub use names::SymbolStyle;
pub use options::{GroupBy, Options};
pub use patterns::{Category, Pattern, Replacement};
pub use profile::Profile;
pub use qperf_binary::ElfArgument;
pub use view::{FunctionCost, Selection, View};
pub use window::Phase;

/// What qperf's own programs need besides. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::advice::nearest;
    pub use crate::compare::*;
    pub use crate::error::with_cure;
    pub use crate::names::{back_jumps, find_function, printable};
    pub use crate::output::{call_tree, code, dtrace_stacks, grouped, json, prose};
    pub use crate::output::{
        hottest_table, report_files, report_names, terminal_summary, write_atomically,
    };
    pub use crate::run::{CONSOLE_FILE, Ending, KeptElf, RECORDING_FILE, RUN_FILE, Run, RunEnd};
    pub use crate::text::read_text;
    pub use crate::window::{Trigger, Typing, Window, WindowScanner, WindowSpec};
    pub use qperf_binary::{Binary, code_map, sets_frame_pointer};
}
