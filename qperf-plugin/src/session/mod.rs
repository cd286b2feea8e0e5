//! Puts the plugin together for one run. The session is the only part that knows all the probes.

mod counts;
mod lifecycle;
mod load;
mod running;

pub use lifecycle::Session;
