//! Machine code as text.

mod disassembler;
mod loongarch;
mod syntax;

pub use disassembler::{Disassembler, Spelled};
