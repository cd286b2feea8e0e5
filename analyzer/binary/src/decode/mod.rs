//! Reads machine code, for what an ELF's tables do not say.

mod back_jumps;
mod calls;
mod effect;
mod exits;
mod frame_pointer;
mod helpers;
mod isa;
mod listing;
mod reader;
mod shapes;
#[cfg(test)]
mod tests;

pub use back_jumps::Function;
pub use calls::is_call;
pub use effect::{Decoder, Effect, Flow};
pub use exits::Exits;
pub use frame_pointer::sets_frame_pointer;
pub use helpers::Helpers;
pub use isa::decoder;
pub(crate) use listing::{Instruction, Listing};
pub use reader::Reader;
pub use shapes::stack_switches;
