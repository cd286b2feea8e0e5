//! Everything that can go wrong, as types to match on. Each message names the cause and the cure.
//! The command line prints an error, and picks the exit status by the error's class.

mod any;
mod class;
mod git;
mod guest;
mod input;
mod qemu;
mod usage;

pub use any::Error;
pub use class::Class;
pub use git::GitError;
pub use guest::GuestError;
pub use input::{BuildError, InputError};
pub use qemu::QemuError;
pub use usage::UsageError;
