//! Debian packages: installed on the system, or downloaded from any release and only unpacked.

mod mirror;
mod output;
pub(crate) mod private;
pub(crate) mod system;
