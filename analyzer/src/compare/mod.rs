//! Compares two runs, baselines or folded files.

mod baseline;
mod call_tree;
mod carriers;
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
mod of_run;
mod open;
mod outputs;
mod page;
mod phase;
mod scalars;
#[cfg(test)]
mod schedule_tests;
mod schedules;
mod statistics;
#[cfg(test)]
mod tests;
mod timed;

pub use baseline::is_baseline;
pub use carriers::{CarrierSearch, Carriers};
pub use change::Change;
pub use comparison::{Comparison, EventChange, JudgedLimit};
pub use conditions::{Conditions, Flaw, Outcome, vcpus};
pub use figure::{Cost, Figure, Key, Series};
pub use line_report::changed_lines;
pub use measurement::{EventFigures, Measurement, Origin, PhaseFigures, WHOLE, WORKLOAD};
pub use outputs::{DIFF_NAMES, diff_files};
pub use schedules::SCHEDULES_FILE;
pub use timed::TimedFigure;
