//! Decodes machine code, to learn what an ELF's tables do not say.

mod decoders;
mod effect;
mod exits;
mod function;
mod helpers;
mod isa;
mod labels;
mod listing;
#[cfg(test)]
mod tests;

pub(crate) use decoders::range_at;
pub use decoders::{Decoders, is_call};
pub use effect::{Decoder, Effect, Flow};
pub use exits::Exits;
pub use function::{Function, sets_frame_pointer};
pub use helpers::Helpers;
pub(crate) use listing::{Instruction, Listing};
