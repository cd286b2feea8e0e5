//! Says what the same work costs on the two sides of a comparison, whatever their schedules did.
//!
//! How often a function is entered follows the schedule, but what one entry does hardly ever does. So
//! the work is taken apart into *rates*: each function's own instructions for an entry, and its calls
//! to each callee for an entry. The change is the sum of the rates that an edit or the evidence speaks for.

mod change;
mod clock;
mod figures;
mod inlining;
mod of_view;
mod per_unit;
mod rates;
#[cfg(test)]
mod tests;

pub use change::WorkChange;
pub use clock::Surroundings;
pub use figures::Work;
pub(super) use figures::{INTERRUPTS, ROOTS};
pub(super) use rates::Rate;
