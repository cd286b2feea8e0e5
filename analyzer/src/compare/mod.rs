//! Compares two runs, baselines or folded files. Each of the two is a *side*, whose figures are a
//! [`Measurement`]. A [`Comparison`] says what changed from the base side to the new side.

mod baseline;
mod benchmark_table;
mod benchmarks;
mod call_tree;
mod callers;
mod change;
mod comparison;
mod conditions;
mod description;
mod detail;
mod figure;
mod folded_file;
mod graph;
mod line_report;
mod lines;
mod markdown;
mod measurement;
mod memory;
mod of_run;
mod open;
mod outputs;
mod page;
mod phase;
mod reason;
mod reasons;
mod scalars;
mod scaling;
#[cfg(test)]
mod schedule_tests;
mod schedules;
mod statistics;
#[cfg(test)]
mod tests;
mod timed;
mod work;

pub use baseline::{BASELINE_FORMAT, is_baseline};
pub use benchmark_table::{BenchmarkCell, BenchmarkTable, Standing};
pub use change::Change;
pub use comparison::{Comparison, EventChange, JudgedLimit};
pub use conditions::{Conditions, Flaw, Outcome};
pub use figure::{Cost, Figure, Key, Series};
pub use line_report::changed_lines;
pub use measurement::{
    EventFigures, Measurement, Origin, PHASES, PhaseFigures, WHOLE, WORKLOAD, benchmark_of,
    benchmark_phase,
};
pub use memory::MemoryFigure;
pub use outputs::{DIFF_NAMES, diff_files};
pub use phase::PhaseChange;
pub use schedules::SCHEDULES_FILE;
pub use timed::TimedFigure;
pub use work::{Surroundings, Work, WorkChange};
