//! Why a file cannot be used as a guest's executable.

use std::io;
use std::path::{Path, PathBuf};

use qperf_format::arch;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {reason}", path.display())]
    Read { path: PathBuf, reason: io::Error },

    #[error("cannot use {}: {flaw}", path.display())]
    Unusable { path: PathBuf, flaw: Flaw },
}

/// What is wrong with a file. Each message follows the file's name, and gives the cure.
#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    #[error("it is not a file; name the kernel's ELF itself")]
    NotAFile,

    #[error(
        "it is not an ELF file, a PE image or a list of symbols; give the linker's output with --elf. A raw image goes with --image"
    )]
    NotElf,

    #[error("it is damaged ({0}); build it again")]
    Damaged(#[from] goblin::error::Error),

    #[error(
        "it is for {bits}-bit {machine}; qperf knows little-endian {}",
        arch::ALL.map(|arch| arch.name).join(", ")
    )]
    OtherArchitecture { bits: u8, machine: &'static str },

    #[error("it is an object file; name the linked kernel first, and this file in a later --elf")]
    Unlinked,

    #[error(
        "it has no symbols; keep its PDB file beside it. For Linux, give vmlinux or System.map with --elf, and this file with --image"
    )]
    Nameless,

    #[error("a list of symbols has no code; also name the kernel's image with --image")]
    ListWithoutImage,

    #[error("its symbols do not fit the code in {}; use the list from the same build", .0.display())]
    ListMismatch(PathBuf),

    #[error("all its addresses are zero; read /proc/kallsyms as root")]
    HiddenAddresses,

    #[error("its kernel is not packed with gzip, xz or zstd; name the kernel's vmlinux with --elf")]
    OtherCompression,

    #[error("it has too many sections; build it without -ffunction-sections")]
    TooManySections,

    #[error("it was written to while it was being read; let the build finish, and run again")]
    Overwritten,

    #[error("it holds no code; if it is a debug file, also name the ELF that it was split from")]
    NoCode,

    #[error("its segments lie too far apart for a raw image; give a ready-made image with --image")]
    TooSparse,
}

impl Error {
    pub(crate) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |reason| Self::Read { path: path.into(), reason }
    }

    pub(crate) fn damaged(path: &Path, how: &str) -> Self {
        Self::unusable(path, goblin::error::Error::Malformed(how.into()))
    }

    pub(crate) fn unusable(path: &Path, flaw: impl Into<Flaw>) -> Self {
        Self::Unusable { path: path.into(), flaw: flaw.into() }
    }
}
