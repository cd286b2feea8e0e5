//! The folder of downloads and builds, shared between threads and processes.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::checkout::repo_root;

#[derive(Clone, Debug)]
pub(crate) struct Cache {
    root: PathBuf,
}

impl Cache {
    pub fn from_env() -> Cache {
        let root = std::env::var_os("QPERF_TOOLS_DIR")
            .and_then(|dir| std::path::absolute(dir).ok())
            .unwrap_or_else(|| repo_root().join("target/tools"));
        Cache { root }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Waits for the lock called `name`, and holds it until the result is dropped.
    pub fn lock(&self, name: &str) -> Result<File> {
        let dir = self.path("locks");
        let path = dir.join(name.replace('/', "-"));
        fs::create_dir_all(&dir)
            .and_then(|()| File::create(&path))
            .and_then(|file| file.lock().map(|()| file))
            .with_context(|| format!("cannot lock {}", path.display()))
    }

    /// The folder called `name`, which one caller fills while the others wait. It appears whole or
    /// not at all. `fill` gets the folder's future contents and a scratch folder, both empty.
    pub fn entry(
        &self,
        name: &str,
        fill: impl FnOnce(&Path, &Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let entry = self.path(name);
        if entry.exists() {
            return Ok(entry);
        }
        let _lock = self.lock(name)?;
        if entry.exists() {
            return Ok(entry);
        }
        // The partial folder has a fixed name, so that what a killed attempt left is cleared away.
        let partial = self.path(&format!("{name}.partial"));
        remove_dir(&partial)?;
        let (contents, scratch) = (partial.join("contents"), partial.join("scratch"));
        fs::create_dir_all(&contents)?;
        fs::create_dir_all(&scratch)?;
        let filled = fill(&contents, &scratch).and_then(|()| Ok(fs::rename(&contents, &entry)?));
        filled.and(remove_dir(&partial)).map(|()| entry)
    }

    /// Runs `check`, unless it has passed under this name before.
    pub fn check_once(&self, name: &str, check: impl FnOnce() -> Result<()>) -> Result<()> {
        self.entry(&format!("passed/{name}"), |_, _| check()).map(drop)
    }
}

fn remove_dir(dir: &Path) -> Result<()> {
    match fs::remove_dir_all(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("cannot remove {}", dir.display())),
    }
}

/// Replaces `path` in one step, so that no reader sees half a file.
pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> Result<()> {
        let path = std::path::absolute(path)?;
        let mut file = NamedTempFile::new_in(path.parent().context("it is not a file name")?)?;
        file.write_all(bytes)?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::thread;
    use std::time::Duration;

    use super::*;

    fn cache_in(dir: &tempfile::TempDir) -> Cache {
        let root = dir.path().into();
        Cache { root }
    }

    #[test]
    fn racing_callers_fill_an_entry_once_and_see_it_whole() {
        let dir = tempfile::tempdir().unwrap();
        let cache = cache_in(&dir);
        let fills = AtomicUsize::new(0);
        let fill = |contents: &Path, _: &Path| {
            fills.fetch_add(1, Ordering::Relaxed);
            thread::sleep(Duration::from_millis(50));
            Ok(fs::write(contents.join("file"), "whole")?)
        };
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let entry = cache.entry("tool", fill).unwrap();
                    assert_eq!(fs::read(entry.join("file")).unwrap(), b"whole");
                });
            }
        });
        assert_eq!(fills.into_inner(), 1);
    }

    #[test]
    fn a_check_runs_until_it_has_passed_under_its_name() {
        let dir = tempfile::tempdir().unwrap();
        let cache = cache_in(&dir);
        let fail = || anyhow::bail!("a warning");
        assert!(cache.check_once("lint-1", fail).is_err());
        assert!(cache.check_once("lint-1", fail).is_err());
        cache.check_once("lint-1", || Ok(())).unwrap();
        cache.check_once("lint-1", fail).unwrap();
        assert!(cache.check_once("lint-2", fail).is_err());
    }

    #[test]
    fn failed_and_killed_attempts_leave_nothing_in_the_entry() {
        let dir = tempfile::tempdir().unwrap();
        let cache = cache_in(&dir);
        let failed = cache.entry("tool", |contents, _| {
            fs::write(contents.join("half"), "")?;
            anyhow::bail!("no network")
        });
        assert_eq!(failed.unwrap_err().to_string(), "no network");
        assert!(!cache.path("tool").exists());

        fs::create_dir_all(cache.path("tool.partial/contents/stale")).unwrap();
        let entry = cache.entry("tool", |_, _| Ok(())).unwrap();
        assert_eq!(fs::read_dir(entry).unwrap().count(), 0);
        assert!(!cache.path("tool.partial").exists());
    }
}
