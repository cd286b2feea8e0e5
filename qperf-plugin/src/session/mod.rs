//! Puts the plugin together for one run. The session is the only part that knows all the probes.

mod count_records;
mod counts;
mod lifecycle;
mod load;
mod running;

pub use lifecycle::Session;
