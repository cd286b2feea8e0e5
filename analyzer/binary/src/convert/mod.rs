//! Makes a linked ELF of every other kind of file that has code or names.

mod boot_image;
mod object;
mod pe;
mod relocations;
mod symbol_list;
mod to_elf;

pub use to_elf::{is_executable, to_elf};
