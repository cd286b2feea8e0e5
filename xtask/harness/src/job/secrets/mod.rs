//! Keeps secrets out of the commands, messages and logs that qperf stores or shows.
//!
//! `syntax` finds secrets by how they are written. `environment` adds the values of variables, and
//! masks commands. `masker` hides all of those in what the guest and QEMU print.

mod echo;
mod environment;
mod finder;
mod masker;
mod syntax;

pub use environment::{Environment, mask_secrets};
pub use masker::Masker;
