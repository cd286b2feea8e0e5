//! Finds out whose code is running at an address, by comparing its bytes with each module's.
//! An address alone proves nothing: kernels move, and firmware and programs share addresses.

mod kernels;
mod locator;
mod modules;
mod page;
mod programs;
#[cfg(test)]
mod tests;
mod translations;

pub use locator::{Arrival, Locator};
pub use programs::FileSource;
