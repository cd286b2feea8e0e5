//! The guest as the plugin sees it: registers, memory, whose code runs where, and its stack.
//! Nothing here knows of samples or events.

mod context;
mod locate;
mod machine;
mod point;
mod unwind;
mod vcpus;

pub use context::Guest;
pub use locate::Locator;
pub use machine::{LiveMachine, Machine};
pub use point::{ALIAS_ALIGNMENT, Point};
pub use unwind::{Call, Unwinder};
pub use vcpus::{RegisterSet, Vcpus};
