//! Bare-metal Rust targets: from rustup, or else built from the library's source.

mod cargo;
pub(crate) mod oldest;
mod rustup;
mod sysroot;
mod toolchain;

pub(crate) use cargo::guest_cargo;
pub(crate) use toolchain::Toolchain;
