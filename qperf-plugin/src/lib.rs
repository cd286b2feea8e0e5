//! qperf's TCG plugin: samples a guest and streams addresses to a recording. QEMU loads the library
//! and drives a session; there is no Rust interface.
//!
//! Each layer uses only earlier ones: [`qemu`], [`guest`], [`sampling`], [`probes`], [`session`].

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
