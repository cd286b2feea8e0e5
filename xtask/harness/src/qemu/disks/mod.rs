//! The disks of a run that is to repeat. Every run starts from the same content, the user's files
//! are only read, and requests finish in the order in which they were made.

mod cover;
mod layers;
mod room;

pub use cover::{cover_disks, tie_devices_to_vcpus};
pub use room::check_disks;
