//! Finds, installs and builds the tools and guests that qperf's examples and tests need.
//!
//! Everything here may be called from several threads and processes at once. Downloads and builds
//! are kept in `target/tools`, or in `QPERF_TOOLS_DIR` if that is set. Slow steps announce
//! themselves on standard error.

pub mod demo;
pub mod guests;
pub mod linux;
pub mod viewers;

mod apt;
mod cache;
mod command;
mod conda;
mod cpio;
mod missing;
mod packages;
mod platform;
mod qemu_release;
mod rust;
mod target;
mod tools;
mod version;

use std::path::{Path, PathBuf};

pub use command::run as quietly;
pub use packages::Program;
pub use qemu_release::QemuRelease;
pub use target::Target;
pub use tools::{Install, Tools};

/// The root of the qperf checkout.
pub fn repo_root() -> PathBuf {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.parent().expect("ci/ is inside the checkout").into()
}
