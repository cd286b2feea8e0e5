//! Walks a guest stack with the code maps' rules, or by frame pointers where there are none.

mod cortex_m;
mod crossing;
mod frame;
mod helpers;
mod rules;
mod stack;
#[cfg(test)]
mod tests;
mod unwinder;
mod walk;

pub use cortex_m::EXCEPTION_RETURNS;
pub use helpers::fold_helpers;
pub use unwinder::{Call, Sources, Unwinder};
