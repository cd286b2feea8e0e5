//! Starts and stops sampling in a running guest. The plugin writes one recording for the whole
//! session, and each stop extracts a run from that recording.

pub mod channel;
mod controller;
mod extract;

pub use controller::Controller;
