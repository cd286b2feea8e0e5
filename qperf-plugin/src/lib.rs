//! qperf's TCG plugin: samples a guest and streams addresses to a recording.
//!
//! Each layer uses only those before it: [`qemu`], [`guest`], [`lane`], [`probes`], [`session`].
//! QEMU loads the library and drives a session. There is no Rust interface.

mod guest;
mod hash;
mod lane;
mod probes;
#[allow(unsafe_code)]
mod qemu;
mod session;
mod sync;

qemu::export_plugin!(session::Session);
