//! Finds, installs and builds the tools and guests that qperf's examples and tests need.
//!
//! Everything here may be called from several threads and processes at once. Downloads and builds
//! are kept in `target/tools`, or in `QPERF_TOOLS_DIR` if that is set. Slow steps announce
//! themselves on standard error.
//!
//! The layers, lowest first, are `base`, `install`, [`Tools`], and the public modules.

pub mod demo;
pub mod guests;
pub mod linux;
pub mod linux_disk;
pub mod linux_system;
pub mod viewers;
pub mod yardsticks;

mod base;
mod install;
mod tools;

pub use base::checkout::repo_root;
pub use base::command::run as quietly;
pub use base::executable::write_executable;
pub use base::side_by_side::side_by_side;
pub use base::target::Target;
pub use install::packages::Program;
pub use install::qemu_release::QemuRelease;
pub use install::rust::oldest::OTHER_HOSTS;
pub use tools::{Install, Tools};
