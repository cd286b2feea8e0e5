//! The disks of a deterministic run. Every run starts from the same content, the user's files
//! are only read, and requests finish in the order in which they were made.

mod cover;
mod faults;
mod layers;

pub use cover::{cover_disks, tie_devices_to_vcpus};
pub use faults::check_disks;
