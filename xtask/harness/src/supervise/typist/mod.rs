//! Types commands and answers into a guest. The typist sees only console bytes and a clock, so with
//! the guest's own progress as the clock, it presses the same keys at the same points in every run.

mod answers;
mod enter;
mod inquiry;
mod line;
mod machine;
mod pace;
mod prompt;
mod response;
mod sightings;
mod terminal;
#[cfg(test)]
mod tests;

pub use inquiry::{News, Permission};
pub use machine::{Typist, quote};
pub use pace::Pace;
