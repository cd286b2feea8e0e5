//! A folder that qperf writes into. qperf keeps a list of its own files there, and touches no other file.
//!
//! A new run replaces an earlier one as a transaction: `begin`, `set_aside`, and `commit` once the guest
//! has started. Dropping the [`RunFolder`] before `commit` brings the earlier run back.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{Read, Seek, Write};
use std::path::{Component, Path, PathBuf};

use qperf_analyzer::internal::text::write_atomically;

use crate::error::{Error, InputError};

pub const QEMU_LOG: &str = "qemu.log";
/// The list of qperf's own files, which is also the lock.
const MANIFEST: &str = ".qperf-files";
/// The subfolder that holds the earlier run until the new run has started.
const ASIDE: &str = ".earlier";
/// The free space that is needed to close a recording and to write how its run ended.
const RESERVE_BYTES: u64 = 1 << 20;

/// Whether the folder's disk is about to be full. A run ends at that point, because on a full disk QEMU
/// silently drops console text.
pub fn is_nearly_full(folder: &Path) -> bool {
    // Some file systems report no size at all.
    let disk = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0);
    disk.is_some_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) < RESERVE_BYTES)
}

pub fn is_run_folder(path: &Path) -> bool {
    path.join(MANIFEST).exists()
}

/// Whether a qperf has locked the folder. The test itself takes the lock for a moment.
pub fn is_in_use(path: &Path) -> bool {
    let manifest = File::open(path.join(MANIFEST));
    manifest.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

pub struct RunFolder {
    path: PathBuf,
    manifest: File,
    /// The names of qperf's own files, as the manifest lists them.
    own: BTreeSet<String>,
    /// Between `begin` and `commit`, the files of the earlier run, which a drop restores.
    earlier: Option<BTreeSet<String>>,
}

impl RunFolder {
    /// Creates the folder if need be, and locks it against other runs until `self` is dropped.
    pub fn lock(path: &Path) -> Result<Self, Error> {
        fs::create_dir_all(path).map_err(Error::file("create", path))?;
        let options = File::options().read(true).write(true).create(true).truncate(false).clone();
        let mut manifest =
            options.open(path.join(MANIFEST)).map_err(Error::file("write in", path))?;
        // A file system without locks is no reason to refuse.
        if let Err(TryLockError::WouldBlock) = manifest.try_lock() {
            return Err(InputError::FolderInUse(path.into()).into());
        }
        let mut list = String::new();
        manifest.read_to_string(&mut list).map_err(Error::file("read", &path.join(MANIFEST)))?;
        // A damaged list must not make qperf remove a file outside the folder.
        let is_inside = |name: &&str| {
            let is_normal = |part| matches!(part, Component::Normal(_));
            !name.is_empty() && Path::new(name).components().all(is_normal)
        };
        let own = list.lines().filter(is_inside).map(str::to_owned).collect();
        Ok(Self { path: path.into(), manifest, own, earlier: None })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Lists these files as qperf's own if the list is empty, as in a run folder that was copied without it.
    pub fn adopt_if_unlisted(&mut self, names: &[String]) {
        if self.own.is_empty() {
            self.own.extend(names.iter().cloned());
        }
    }

    /// Fails if someone else's file has one of these names.
    pub fn ensure_free(&self, names: impl IntoIterator<Item: AsRef<str>>) -> Result<(), Error> {
        for name in names {
            let path = self.path.join(name.as_ref());
            if !self.own.contains(name.as_ref()) && path.symlink_metadata().is_ok() {
                return Err(InputError::ForeignFile(path).into());
            }
        }
        Ok(())
    }

    /// Lists the file as qperf's own, and gives its path.
    pub fn claim(&mut self, name: &str) -> Result<PathBuf, Error> {
        self.ensure_free([name])?;
        if self.own.insert(name.into()) {
            self.save()?;
        }
        Ok(self.path.join(name))
    }

    /// Creates an empty file in append mode, so that writes do not overwrite each other if QEMU opens
    /// the file a second time.
    pub fn create(&mut self, name: &str) -> Result<File, Error> {
        let path = self.claim(name)?;
        File::create(&path)
            .and_then(|_| File::options().append(true).open(&path))
            .map_err(Error::file("create", &path))
    }

    pub fn write(&mut self, name: &str, content: &[u8]) -> Result<(), Error> {
        Ok(write_atomically(&self.claim(name)?, content)?)
    }

    /// Removes those of qperf's files that `is_stale` picks.
    pub fn remove(&mut self, is_stale: impl Fn(&str) -> bool) -> Result<(), Error> {
        for name in self.own_where(is_stale) {
            let path = self.path.join(&name);
            if path.symlink_metadata().is_ok() {
                fs::remove_file(&path).map_err(Error::file("remove", &path))?;
            }
            self.own.remove(&name);
            // `remove_dir` succeeds only once the subfolder is empty.
            let _ = path.parent().filter(|&parent| parent != self.path).map(fs::remove_dir);
        }
        self.save()
    }

    /// Removes all of qperf's files, and the folder too if nothing else is in it.
    pub fn discard(mut self) -> Result<(), Error> {
        self.keep_only(&BTreeSet::new())
    }

    /// Starts a transaction. Until `commit`, dropping `self` restores the folder to its present state.
    pub fn begin(&mut self) -> Result<(), Error> {
        self.commit()?;
        self.earlier = Some(self.own.clone());
        Ok(())
    }

    /// Like `remove`, but the removal is final only after `commit`.
    pub fn set_aside(&mut self, is_stale: impl Fn(&str) -> bool) -> Result<(), Error> {
        for name in self.own_where(is_stale) {
            let path = self.path.join(&name);
            if path.symlink_metadata().is_ok() {
                let aside = self.claim(&aside_name(&name))?;
                fs::create_dir_all(self.path.join(ASIDE))
                    .and_then(|()| fs::rename(&path, aside))
                    .map_err(Error::file("move", &path))?;
            }
            self.own.remove(&name);
        }
        self.save()
    }

    pub fn commit(&mut self) -> Result<(), Error> {
        self.earlier = None;
        self.remove(|name| Path::new(name).starts_with(ASIDE))
    }

    /// qperf's files that `is_picked` picks. A file behind a symbolic link is left out, as it is in
    /// another folder, whose other users may need it.
    fn own_where(&self, is_picked: impl Fn(&str) -> bool) -> Vec<String> {
        let is_behind_link = |name: &str| {
            let mut folders = Path::new(name).ancestors().skip(1);
            folders.any(|it| !it.as_os_str().is_empty() && self.path.join(it).is_symlink())
        };
        self.own.iter().filter(|name| is_picked(name) && !is_behind_link(name)).cloned().collect()
    }

    fn keep_only(&mut self, names: &BTreeSet<String>) -> Result<(), Error> {
        self.own.extend(names.iter().cloned());
        let removed = self.remove(|name| !names.contains(name));
        if self.own.is_empty() {
            let manifest = self.path.join(MANIFEST);
            let _ = fs::remove_file(manifest).and_then(|()| fs::remove_dir(&self.path));
        }
        removed
    }

    fn save(&mut self) -> Result<(), Error> {
        let list: String = self.own.iter().map(|name| format!("{name}\n")).collect();
        let write = |mut file: &File| {
            file.rewind()?;
            file.write_all(list.as_bytes())?;
            file.set_len(list.len() as u64)
        };
        write(&self.manifest).map_err(Error::file("write", &self.path.join(MANIFEST)))
    }
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        let Some(earlier) = self.earlier.take() else { return };
        for name in &earlier {
            // The rename fails for a file that was not set aside, which is still in its place.
            let _ = fs::rename(self.path.join(aside_name(name)), self.path.join(name));
        }
        let _ = self.keep_only(&earlier);
    }
}

/// Where `set_aside` puts a file.
pub(super) fn aside_name(name: &str) -> String {
    format!("{ASIDE}/{}", name.replace('/', "_"))
}
