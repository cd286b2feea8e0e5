//! The checkout that this crate was built from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Folders that tools fill, and that hold no source.
const GENERATED: [&str; 2] = ["target", "node_modules"];

/// The root of the qperf checkout.
pub fn repo_root() -> PathBuf {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.parent().expect("ci/ is inside the checkout").into()
}

/// The source files under `path` in sorted order, or `path` itself if it is a file.
pub(crate) fn source_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    for entry in path.read_dir().with_context(|| format!("cannot list {}", path.display()))? {
        let entry = entry?;
        if !GENERATED.iter().any(|name| entry.file_name() == *name) {
            files.extend(source_files(&entry.path())?);
        }
    }
    files.sort();
    Ok(files)
}
