//! Stands in for what the plugin API lacks in older releases: registers before QEMU 9.0, and the
//! guest's memory before 9.2. Only [`LiveMachine`](super::LiveMachine) reads through this module.

mod arm_layout;
mod arm_paging;
mod layout;
mod listing;
mod memory;
mod registers;

pub use listing::Listing;
pub use memory::HiddenMemory;
pub use registers::HiddenRegisters;
