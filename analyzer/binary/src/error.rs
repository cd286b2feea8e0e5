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

#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    #[error("it is not a file; name the kernel's ELF itself")]
    NotAFile,

    #[error(
        "it is not an ELF file; name the file that the linker wrote, and a raw image with --image"
    )]
    NotElf,

    #[error("it is damaged ({0}); build it again")]
    Damaged(#[from] goblin::error::Error),

    #[error(
        "it is for {bits}-bit {machine}; qperf knows little-endian {}",
        arch::ALL.map(|arch| arch.name).join(", ")
    )]
    OtherArchitecture { bits: u8, machine: &'static str },

    #[error("it is an object file; name the linked kernel")]
    Unlinked,

    #[error("it holds no code; if it is a debug file, also name the ELF that it was split from")]
    NoCode,

    #[error("its segments lie too far apart for a raw image; give one with --image")]
    TooSparse,
}

impl Error {
    pub(crate) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |reason| Self::Read { path: path.into(), reason }
    }

    pub(crate) fn unusable(path: &Path, flaw: impl Into<Flaw>) -> Self {
        Self::Unusable { path: path.into(), flaw: flaw.into() }
    }
}
