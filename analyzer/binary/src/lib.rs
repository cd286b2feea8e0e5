//! All that reads an executable: its code, its symbols and the rules that unwind it.
//!
//! This crate knows nothing of profiles. Its Rust interface is internal to qperf.

mod code;
mod demangle;
mod elf;
mod error;
mod rules;

pub use code::{Function, sets_frame_pointer};
pub use demangle::{demangle, split_outside_brackets};
pub use elf::{Binary, ElfArgument, SourceFrame, Symbol, SymbolTable, symbolize};
pub use error::{Error, Flaw};
pub use rules::code_map;
