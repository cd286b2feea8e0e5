//! qperf's TCG plugin: samples a guest and streams addresses to a recording.
//!
//! Each layer uses only those before it: [`qemu`], [`guest`], [`sampler`], [`probes`], [`session`].
//! QEMU loads the library and drives a session. There is no Rust interface.

mod guest;
mod hash;
mod link;
mod probes;
#[allow(unsafe_code)]
mod qemu;
mod sampling;
mod session;
mod sync;

qemu::export_plugin!(session::Session);
