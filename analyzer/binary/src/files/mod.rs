//! Reads and writes ELF files: their headers, sections and symbol tables.

mod argument;
mod attributes;
mod binary;
mod bytes;
mod debug_file;
mod draft;
mod elf;
mod loose;
mod stubs;
mod symbol_table;
mod unpack;
mod variables;

pub use argument::ElfArgument;
pub use binary::Binary;
pub(crate) use binary::{Depth, name_of};
pub(crate) use bytes::{Bytes, Stamp};
pub(crate) use draft::{CODE, Draft, Label, Part};
pub(crate) use elf::{ET_CONVERTED, ET_LAID_OUT, ElfFile, holds_code, lists_relocations};
pub(crate) use loose::marked_sections;
pub use symbol_table::{Symbol, SymbolTable};
pub(crate) use unpack::{MAX_UNPACKED_BYTES, unpack};
pub use variables::Variables;
