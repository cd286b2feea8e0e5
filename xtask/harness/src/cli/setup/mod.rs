//! The commands that get a kernel ready for its first profile.

pub mod doctor;
pub mod init;
pub mod plugin;
