//! `--deterministic` with typed commands, disks and several vCPUs.
//!
//! The guests hash the time of each key, disk request and turn at a lock into their console and their
//! work (see `witness.h`), so runs that differ at all differ here.

mod disks;
mod ends;
mod hazards;
pub mod images;
mod keys;
mod linux;
mod memory_files;
mod reruns;
mod stalls;
mod vcpus;

pub use reruns::assert_repeats;
