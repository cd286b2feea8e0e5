//! qperf's TCG plugin: samples a guest and streams addresses to a recording.
//!
//! QEMU enters through [`qemu`], which calls into [`profiler`]. There is no Rust interface.

mod clock;
mod events;
mod exact;
mod hooks;
mod instrument;
mod locate;
mod machine;
mod marks;
mod output;
mod profiler;
#[allow(unsafe_code)]
mod qemu;
mod sampler;
mod span;
mod unwind;
mod vcpus;
