//! What the plugin and the harness must agree on: the recording, the plugin's plan, the link between
//! them, the rules for phases, the code map with its unwind rules, and the table of architectures.
//!
//! The recording's bytes are a stable format. This crate's Rust interface is internal to qperf.

pub mod address;
pub mod anchors;
pub mod arch;
pub mod argument;
mod bytes;
pub mod cache;
pub mod checkpoint;
pub mod code_map;
pub mod console;
pub mod event;
pub mod link;
pub mod memory;
pub mod phase;
pub mod plan;
pub mod recording;
pub mod rule;
pub mod section;
pub mod settings;
pub mod tasks;
pub mod timing;
pub mod window;
mod wire;

pub use bytes::Malformed;
pub use wire::Wire;
