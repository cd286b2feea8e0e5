//! Finds out which module (file of code) runs at a guest address, by comparing the bytes there with
//! each module's. An address alone proves nothing: kernels move, and programs share addresses.

mod kernels;
mod locator;
mod lookup;
mod modules;
mod page;
mod programs;
#[cfg(test)]
mod tests;
mod translations;

pub use locator::{Arrival, Locator};
pub use programs::FileSource;
