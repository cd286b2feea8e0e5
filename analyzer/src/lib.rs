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
//!
//! A [`Profile`] is of one event. [`Profile::of_event`] gives the others of its recording.

// The layers, lowest first: support, qemu_options, line_patterns, window, suite, run and functions, raw, model, query,
// advice, open, output, compare and divergence. Each uses only those before it.
mod advice;
mod compare;
mod divergence;
mod functions;
mod line_patterns;
mod model;
mod open;
mod output;
mod qemu_options;
mod query;
mod raw;
mod run;
mod suite;
mod support;
mod window;

pub use qperf_binary::ElfArgument;
pub use query::{
    BenchmarkCost, Category, FunctionCost, GroupBy, Options, Pattern, Profile, Replacement,
    Selection, SymbolStyle, View,
};
pub use suite::Per;
pub use support::Error;
pub use window::Phase;

/// The interface for qperf's own programs, by topic. It may change in any release.
#[doc(hidden)]
pub mod internal {
    /// Printing, formatting for people, and the reading and writing of whole files.
    pub mod text {
        pub use crate::output::{code, prose};
        pub use crate::support::{
            StoredFormat, check_printed, grouped, invocation, json, nearest, print, print_message,
            print_verbatim, printable, read_text, set_invocation, text_columns, with_cure,
            without_commands, write_and_rename, write_atomically,
        };
    }

    /// The files of a run folder, and what the harness needs to record a run.
    pub mod run {
        pub use crate::functions::{Functions, glob, path_ends_in, split_off_file};
        pub use crate::line_patterns::{line_patterns, line_regex};
        pub use crate::query::find_event;
        pub use crate::raw::open_recording;
        pub use crate::run::{
            CONSOLE_FILE, Commit, Ending, GuestEnd, KeptElf, MAY_NOT_REPEAT, RECORDING_FILE,
            RUN_FILE, Request, Run, RunEnd,
        };
        pub use crate::suite::{BENCHMARK_PREFIX, MAX_RUNS, RUN_UNIT, Units, too_many_runs};
        pub use crate::support::{masked_setup, split_setup};
        pub use crate::window::{
            Echo, PromptReturn, Trigger, Typing, Window, WindowScanner, WindowSpec, Workload,
        };
    }

    /// The reader of QEMU's command line.
    pub mod qemu_options {
        pub use crate::qemu_options::*;
    }

    /// The reports of one run.
    pub mod reports {
        pub use crate::model::SOURCES_FILE;
        pub use crate::output::{
            PAGE_FILE, annotation, call_tree, dtrace_stacks, hottest_table, is_optional_report,
            report_files, report_names, terminal_summary,
        };
    }

    /// Baselines, and the comparison of two runs.
    pub mod compare {
        pub use crate::compare::*;
        pub use crate::divergence::Divergence;
        pub use crate::query::{CALL_FIGURES, LOCK_FIGURES};
    }
}
