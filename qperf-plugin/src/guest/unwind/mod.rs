//! Walks a guest stack with the code maps' rules, or by frame pointers where there are none.

mod frame;
mod rules;
mod stack;
#[cfg(test)]
mod tests;
mod walk;

pub use walk::{Call, Unwinder};
