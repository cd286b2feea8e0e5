//! Reads executables: their code, their symbols and the rules that unwind them.
//!
//! This crate knows nothing of profiles. Its Rust interface is internal to qperf. Each layer uses
//! only those listed before it:
//!
//! 1. `files` reads an ELF, and gives its sections and its symbol table.
//! 2. `decode` turns machine code into instructions.
//! 3. `convert` makes an ELF of an object, a PE image or a list of symbols, and `open` uses that.
//! 4. `rules` says, for every address, where the caller's registers are.
//! 5. `symbols` gives an address its function names and source lines.
//! 6. `catalog` finds, in whole folders, the file that has a page of code or a function.
//! 7. `expression` compiles the expressions that read a kernel's current task.
//! 8. `assembly` disassembles code into text.
//! 9. `dataflow` finds the loops that only wait, and gives each function a digest of its code.
//! 10. `coverage` turns the counts of instructions into counts of source lines and functions.

mod assembly;
mod catalog;
mod convert;
mod coverage;
mod dataflow;
pub mod decode;
mod error;
mod expression;
mod files;
mod open;
mod rules;
mod symbols;

pub use assembly::{AssemblyLine, Disassembler, may_use_argument};
pub use catalog::{Catalog, FileNumber, Scan};
pub use coverage::{FunctionCount, SourceCounts, line_counts};
pub use dataflow::{Code, WaitingLoop};
pub use decode::{Exits, Function, Helpers, is_call, sets_frame_pointer};
pub use error::{Error, Flaw};
pub use expression::{ExpressionError, Expressions, Proposal};
pub use files::{Binary, ElfArgument, Size, Symbol, SymbolTable, Variables};
pub use rules::{Traps, code_map};
pub use symbols::{
    DwarfDefects, Parameter, ParameterKind, SourceFrame, SplitFile, demangle, has_parameters,
    inlined_copies, parameter, source_files, split_file, split_outside_brackets, symbolize,
};
