//! The typist types commands and answers into a guest. It sees only console bytes and a clock. When that
//! clock counts the guest's instructions, it presses the same keys at the same points in every run.
//!
//! For each command, `machine` waits for the `prompt`, types a `line`, presses `enter`, and starts an
//! `inquiry` into how the command ended.

mod answers;
mod enter;
mod inquiry;
mod line;
mod machine;
mod output;
mod pace;
mod prompt;
mod response;
mod terminal;
#[cfg(test)]
mod tests;

pub use inquiry::{Notice, Permission};
pub use machine::{Typist, quote};
pub use pace::Pace;
