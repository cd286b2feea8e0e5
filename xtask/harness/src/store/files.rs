//! Lists folders for code that treats a missing folder as empty.

use std::fs;
use std::path::{Path, PathBuf};

/// The paths in a folder. A folder that cannot be read counts as empty.
pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
