//! Watches a running guest until something ends the run.

mod cause;
mod driver;
mod failures;
mod lines;
mod observer;
mod order_file;
mod post;
mod stage_file;
mod supervisor;
mod typist;

pub use observer::Observer;
pub use supervisor::{Outcome, supervise};
