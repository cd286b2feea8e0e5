//! A file's content, as it was when the file was opened.

use std::fs::{self, File, Metadata};
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use memmap2::Mmap;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Flaw};

/// The metadata that changes when a file is written or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStamp {
    inode: u64,
    length: u64,
    modified: (i64, i64),
}

impl FileStamp {
    pub fn of(file: &Metadata) -> Self {
        Self { inode: file.ino(), length: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

pub enum Bytes {
    Mapped(Mmap, FileStamp),
    /// The result of decompressing, linking or converting a file.
    Owned(Vec<u8>),
}

impl Bytes {
    pub fn open(path: &Path) -> Result<Self, Error> {
        if !fs::metadata(path).map_err(Error::reading(path))?.is_file() {
            return Err(Error::unusable(path, Flaw::NotAFile));
        }
        let file = File::open(path).map_err(Error::reading(path))?;
        let stamp = FileStamp::of(&file.metadata().map_err(Error::reading(path))?);
        #[allow(unsafe_code)]
        // SAFETY: only a write to the file meanwhile could break this. Linkers replace their
        // output, and a run's own copies are never written again.
        let map = unsafe { Mmap::map(&file) }.map_err(Error::reading(path))?;
        Ok(Self::Mapped(map, stamp))
    }

    /// Whether the file was written in place after it was opened. Replacing it does no harm.
    pub fn is_overwritten(&self, path: &Path) -> bool {
        let Self::Mapped(_, then) = self else { return false };
        fs::metadata(path).is_ok_and(|now| now.ino() == then.inode && FileStamp::of(&now) != *then)
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map, _) => map,
            Self::Owned(bytes) => bytes,
        }
    }
}
