//! Starts and stops sampling in a running guest. The plugin writes one recording for the whole
//! session, and each stop cuts a run out of it.

pub mod channel;
mod controller;
mod cut;

pub use controller::Controller;
