//! Building blocks that know nothing of the kernel.

pub mod checksum;
pub mod lz;
pub mod random;
pub mod sort;
