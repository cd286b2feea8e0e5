//! File operations that the parts of the store share.

use std::fs::{self, File, Permissions};
use std::io;
use std::path::{Path, PathBuf};

/// The paths in a folder. A folder that cannot be read counts as empty.
pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Has `write` fill a temporary file, which replaces `path` only if `write` succeeds.
pub fn write_and_rename(
    path: &Path,
    permissions: Permissions,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".partial-").permissions(permissions);
    let mut partial = builder.tempfile_in(path.parent().unwrap_or(path))?;
    write(partial.as_file_mut())?;
    partial.persist(path).map(drop).map_err(|error| error.error)
}
