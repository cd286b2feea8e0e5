//! Cuts a run into boot, workload and post. The harness follows a live run with the same code
//! that the analyzer uses afterwards, so the two cannot disagree.

mod echoes;
mod output;
mod scanner;
mod search;
mod spec;
#[cfg(test)]
mod tests;

pub use echoes::Echoes;
pub use qperf_format::phase::Phase;
pub use scanner::WindowScanner;
pub use search::{Boundary, Window};
pub use spec::{Echo, PromptReturn, Trigger, Typing, WindowSpec};
