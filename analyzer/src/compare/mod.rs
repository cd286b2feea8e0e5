//! Compares two runs, baselines or folded files.

mod baseline;
mod call_tree;
mod carriers;
mod change;
mod comparison;
mod conditions;
mod description;
mod detail;
mod folded_file;
mod graph;
mod line_report;
mod lines;
mod markdown;
mod measure;
mod open;
mod origin;
mod outputs;
mod page;
mod phase;
#[cfg(test)]
mod schedule_tests;
mod schedules;
mod snapshot;
mod statistics;
#[cfg(test)]
mod tests;
mod timed;

pub use baseline::is_baseline;
pub use carriers::{CarrierSearch, Carriers};
pub use change::Change;
pub use comparison::{Comparison, EventChange, JudgedLimit};
pub use conditions::{Conditions, vcpus};
pub use line_report::changed_lines;
pub use origin::Origin;
pub use outputs::{DIFF_NAMES, diff_files};
pub use phase::{Cost, FunctionChange, PhaseChange, Presence};
pub use schedules::{SCHEDULES_FILE, Schedules};
pub use snapshot::{EventFigures, Snapshot, WHOLE, WORKLOAD};
pub use timed::TimedFigure;
