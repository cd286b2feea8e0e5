//! Opens ELF files, and gives their headers, sections and symbol tables.

mod argument;
mod binary;
mod elf;
mod symbol_table;

pub use argument::ElfArgument;
pub use binary::Binary;
pub use symbol_table::{Symbol, SymbolTable};
