//! The link between the plugin and the harness while the guest runs.
//!
//! The harness listens on one Unix socket. The plugin connects to it once for each
//! [`Channel`](crate::plan::Channel) that the run needs. On every channel one side sends a request
//! and the other sends one reply, so a thread that waits on one channel never blocks another.

mod commands;
mod connection;
mod questions;
mod sync_points;

pub use commands::Command;
pub use connection::Connection;
pub use questions::{Answer, Question, RamBlock, WAITING_THREAD};
pub use sync_points::{Bus, DeviceRequest, HALT_PROGRESS, POLL_PERIOD, SyncPoint, SyncReply};
