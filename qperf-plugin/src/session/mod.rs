//! Only the session knows all probes, and joins them.

mod counts;
mod life;
mod orders;
mod running;

pub use life::Session;
