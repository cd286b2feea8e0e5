//! Reads and writes ELF files: their headers, sections and symbol tables.

mod attributes;
mod binary;
mod bytes;
mod elf;
mod elf_argument;
mod elf_builder;
mod overlays;
mod patchable;
mod plt;
mod sizes;
mod stack_areas;
mod symbol_table;
mod unpack;
mod variables;

pub use binary::{Binary, Detail, name_of};
pub use bytes::{Bytes, FileStamp};
pub use elf::{ET_CONVERTED, ET_LAID_OUT, ElfFile, holds_code, lists_relocations};
pub use elf_argument::ElfArgument;
pub use elf_builder::{CODE, ElfBuilder, NewSection};
pub use patchable::marked_sections;
pub use sizes::Size;
pub use symbol_table::{Symbol, SymbolTable};
pub use unpack::{MAX_UNPACKED_BYTES, unpack};
pub use variables::Variables;
