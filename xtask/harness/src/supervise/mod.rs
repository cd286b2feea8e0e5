//! Watches a running guest until something ends the run.

mod cause;
mod driver;
mod failures;
mod lines;
mod observer;
mod post;
mod supervisor;
mod typist;

pub use observer::Observer;
pub use supervisor::{Outcome, supervise};
