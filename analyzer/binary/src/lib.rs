//! All that reads an executable: its code, its symbols and the rules that unwind it.
//!
//! This crate knows nothing of profiles. Its Rust interface is internal to qperf. Each layer uses
//! only those listed before it:
//!
//! 1. `files` opens an ELF, and gives its sections and its symbol table.
//! 2. `decode` turns machine code into instructions.
//! 3. `rules` says, for every address, where the caller's registers are.
//! 4. `symbols` gives an address its function names and source lines.

pub mod decode;
mod error;
mod files;
mod rules;
mod symbols;

pub use decode::{Function, is_call, sets_frame_pointer};
pub use error::{Error, Flaw};
pub use files::{Binary, ElfArgument, Symbol, SymbolTable};
pub use rules::{Traps, code_map};
pub use symbols::{SourceFrame, demangle, inlined_copies, split_outside_brackets, symbolize};
