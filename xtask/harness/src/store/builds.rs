//! The folders in the user's cache in which a repository's commits are built.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::cache::{cache_folder, hashed, is_expired};
use super::files::children;
use crate::error::Error;

const LOCK: &str = "lock";

/// A folder that is locked against other qperf processes until this value is dropped.
pub struct BuildFolder {
    /// The canonical path, with no symbolic links.
    pub path: PathBuf,
    _lock: File,
}

impl BuildFolder {
    /// Locks the repository's first free folder, after removing all folders that have expired.
    pub fn lock(repository: &Path) -> Result<Self, Error> {
        Self::remove_where(|path| is_expired(&path.join(LOCK)));
        let parent = cache_folder("builds").unwrap_or_else(|| ".cache/qperf/builds".into());
        let mut paths = (0..).map(|slot| parent.join(format!("{}-{slot}", hashed(repository))));
        let locked = paths.find_map(|path| Self::try_lock(&path).transpose());
        locked.expect("the slots have no end").map_err(Error::file("create a folder in", &parent))
    }

    pub fn remove_all(repository: &Path) {
        Self::remove_where(|path| path.to_string_lossy().contains(&hashed(repository)));
    }

    /// Removes everything but the lock.
    pub fn empty(&self) -> Result<(), Error> {
        for path in children(&self.path).filter(|path| !path.ends_with(LOCK)) {
            let remove = || fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
            // Some builds leave folders that their owner may not write in.
            let chmod = |_| Command::new("chmod").args(["-R", "u+rwX"]).arg(&path).output();
            remove().or_else(|it| chmod(it).and(remove())).map_err(Error::file("remove", &path))?;
        }
        Ok(())
    }

    /// Creates and locks the folder. Returns `None` if another qperf has locked it.
    fn try_lock(path: &Path) -> std::io::Result<Option<Self>> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let lock = File::create(path.join(LOCK))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            _ => Ok(Some(Self { path: path.canonicalize()?, _lock: lock })),
        }
    }

    fn remove_where(is_picked: impl Fn(&Path) -> bool) {
        let Some(parent) = cache_folder("builds") else { return };
        for path in children(&parent).filter(|it| is_picked(it)) {
            if let Ok(Some(folder)) = Self::try_lock(&path) {
                let _ = folder.empty().map(|()| fs::remove_dir_all(path));
            }
        }
    }
}
