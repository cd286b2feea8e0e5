//! Where each tool comes from, and how it gets onto this machine.

pub(crate) mod apt;
pub(crate) mod conda;
pub(crate) mod missing;
pub(crate) mod package_manager;
pub(crate) mod packages;
pub(crate) mod platform;
pub(crate) mod qemu_release;
pub(crate) mod rust;
