//! Walks a guest stack by the unwind rules in each module's code map, or by frame pointers where
//! there are no rules.

mod cortex_m;
mod frame;
mod helpers;
mod rules;
mod stack;
#[cfg(test)]
mod tests;
mod traps;
mod unknown;
mod unwinder;
mod walk;

pub use helpers::fold_helpers;
pub use unwinder::{Caller, Unwinder, WalkStart};
