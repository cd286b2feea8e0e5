//! Watches a running guest until something ends the run.

mod driver;
mod lines;
mod observer;
mod stage_file;
mod supervisor;
mod typist;

pub use observer::Observer;
pub use supervisor::{Outcome, supervise};
