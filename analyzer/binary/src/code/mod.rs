//! Reads machine code, for what an ELF's tables do not say.

mod back_jumps;
pub mod decode;
mod frame_pointer;
pub mod listing;

pub use back_jumps::Function;
pub use frame_pointer::sets_frame_pointer;
