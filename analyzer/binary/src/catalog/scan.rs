//! Walks the folders of `--symbols` and summarizes each file. The summaries are cached, so a later
//! walk opens only the files that have changed.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, thread};

use rustc_hash::FxHashMap;
use walkdir::WalkDir;

use super::summary::{FileKind, FileSummary};
use crate::error::Error;
use crate::files::FileStamp;

/// The summaries by each file's path under the root, in bytes because a path need not be text.
type Cache = FxHashMap<Vec<u8>, (FileStamp, FileSummary)>;

pub struct ScannedFile {
    pub path: PathBuf,
    /// The path under the folder that was walked.
    pub relative: PathBuf,
    stamp: FileStamp,
    pub summary: FileSummary,
}

#[derive(Default)]
pub struct Scan {
    pub(super) files: Vec<ScannedFile>,
}

impl Scan {
    /// Adds all files under `root`, except in the folders that `is_skipped`. Symlinks are not
    /// followed, as those of a guest's root would point into the host. Updates `cache` if writable.
    pub fn add(
        &mut self,
        root: &Path,
        cache: Option<&Path>,
        is_skipped: impl Fn(&Path) -> bool,
    ) -> Result<(), Error> {
        fs::metadata(root).map_err(Error::reading(root))?;
        let load = |cache| postcard::from_bytes::<Cache>(&fs::read(cache).ok()?).ok();
        let mut cached = cache.and_then(load).unwrap_or_default();
        let walk = WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(|it| {
            it.depth() == 0 || !it.file_type().is_dir() || !is_skipped(it.path())
        });
        let (mut files, mut is_changed) = (Vec::new(), Vec::new());
        for file in walk.flatten().filter(|it| it.depth() == 0 || it.file_type().is_file()) {
            let metadata = fs::metadata(file.path()).ok().filter(fs::Metadata::is_file);
            let Some(stamp) = metadata.as_ref().map(FileStamp::of) else { continue };
            let relative: PathBuf = match file.path().strip_prefix(root) {
                Ok(relative) if file.depth() > 0 => relative.into(),
                _ => file.file_name().into(),
            };
            let known = cached.remove(relative.as_os_str().as_bytes());
            let known = known.filter(|(then, _)| *then == stamp);
            is_changed.push(known.is_none());
            let summary = known.map_or(FileSummary::Other, |(_, summary)| summary);
            files.push(ScannedFile { path: file.into_path(), relative, stamp, summary });
        }
        let changed = files.iter_mut().zip(&is_changed).filter(|(_, is_changed)| **is_changed);
        in_parallel(changed, |(file, _)| file.summary = FileSummary::of(&file.path));
        // What is left in `cached` describes files that are gone.
        if let Some(cache) = cache
            && (is_changed.contains(&true) || !cached.is_empty())
        {
            save(cache, &files);
        }
        self.files.extend(files);
        Ok(())
    }

    /// The Linux kernel whose name starts with `vmlinux`, if there is exactly one.
    pub fn linux_kernel(&self) -> Option<&Path> {
        let kernels = self.files.iter().filter(|file| {
            matches!(&file.summary, FileSummary::Code(it) if it.kind == FileKind::Linux)
                && file.path.file_name().is_some_and(|it| it.as_bytes().starts_with(b"vmlinux"))
        });
        let [kernel] = *Vec::from_iter(kernels) else { return None };
        Some(&kernel.path)
    }
}

fn in_parallel<T>(items: impl Iterator<Item = T> + Send, work: impl Fn(T) + Sync) {
    let items = Mutex::new(items);
    let next = || items.lock().ok()?.next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| std::iter::from_fn(next).for_each(&work));
        }
    });
}

/// Writes a [`Cache`]. Postcard encodes a map as the list of its pairs.
fn save(cache: &Path, files: &[ScannedFile]) -> Option<()> {
    let pairs =
        files.iter().map(|it| (it.relative.as_os_str().as_bytes(), (it.stamp, &it.summary)));
    let folder = cache.parent()?;
    fs::create_dir_all(folder).ok()?;
    let mut partial = tempfile::NamedTempFile::new_in(folder).ok()?;
    partial.write_all(&postcard::to_stdvec(&Vec::from_iter(pairs)).ok()?).ok()?;
    partial.persist(cache).ok().map(drop)
}
