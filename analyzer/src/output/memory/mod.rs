//! Writes what a run knows of memory: its stacks, its heap, and the size of each file.

pub mod files;
pub mod json;
pub mod tables;
