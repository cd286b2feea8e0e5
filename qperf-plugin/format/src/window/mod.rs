//! The one state machine that decides where a run's workload starts and stops.
//!
//! A *window* is the part of a run between a start and a stop. Each of the two has a [`Trigger`], such
//! as a marker, which is text on the console, or a hook, which the plugin records as a mark. A
//! [`Window`] is given the console's bytes and the marks, and finds its two boundaries in them.
//!
//! The plugin runs it to learn where exact counts must be split, the harness to know when the run is
//! over, and the analyzer to sort samples into phases. Windows share no state, so any number of them
//! can follow one run.

mod echoes;
mod lines;
mod output;
mod search;
mod spec;
#[cfg(test)]
mod tests;
mod workloads;

pub use echoes::Echoes;
pub use lines::{Automaton, LinePatterns, MatchedLine, State};
pub use search::{Boundary, Window};
pub use spec::{Echo, PromptReturn, Trigger, Typing, WindowSpec, Workload};
pub use workloads::Position;
