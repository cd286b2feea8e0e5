//! Walks folders, and opens only the files that have changed since the last walk.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, thread};

use rustc_hash::FxHashMap;
use walkdir::WalkDir;

use super::entry::{Entry, Kind};
use crate::error::Error;
use crate::files::Stamp;

/// Where a file is under its root, in bytes as a path need not be text, and what it was then.
type Remembered = Vec<(Vec<u8>, Stamp, Entry)>;

pub struct Listed {
    pub path: PathBuf,
    /// The path under its root.
    pub relative: PathBuf,
    pub entry: Entry,
}

#[derive(Default)]
pub struct Scan {
    pub(super) files: Vec<Listed>,
}

impl Scan {
    /// Adds all files under `root`, but for those in the folders that `is_skipped`. Links are not
    /// followed, as those in a root file system lead into the host's. What is found is remembered
    /// in `cache`, if that can be written.
    pub fn add(
        &mut self,
        root: &Path,
        cache: Option<&Path>,
        is_skipped: impl Fn(&Path) -> bool,
    ) -> Result<(), Error> {
        fs::metadata(root).map_err(Error::reading(root))?;
        let earlier =
            cache.and_then(|it| postcard::from_bytes::<Remembered>(&fs::read(it).ok()?).ok());
        let earlier =
            earlier.into_iter().flatten().map(|(path, stamp, entry)| (path, (stamp, entry)));
        let mut earlier = FxHashMap::from_iter(earlier);
        let walk = WalkDir::new(root).sort_by_file_name().into_iter();
        let walk = walk.filter_entry(|it| {
            it.depth() == 0 || !it.file_type().is_dir() || !is_skipped(it.path())
        });
        let (mut paths, mut known) = (Vec::new(), Vec::new());
        for file in walk.flatten().filter(|it| it.depth() == 0 || it.file_type().is_file()) {
            let Some(metadata) = fs::metadata(file.path()).ok().filter(fs::Metadata::is_file)
            else {
                continue;
            };
            let name = file.path().strip_prefix(root).ok().filter(|_| file.depth() > 0);
            let relative = name.unwrap_or(file.file_name().as_ref()).to_owned();
            let (key, stamp) =
                (relative.as_os_str().as_encoded_bytes().to_vec(), Stamp::of(&metadata));
            let entry =
                earlier.remove(&key).filter(|(then, _)| *then == stamp).map(|(_, entry)| entry);
            known.push((key, stamp, entry));
            paths.push((file.into_path(), relative));
        }
        let is_unchanged = earlier.is_empty() && known.iter().all(|(.., entry)| entry.is_some());
        let unread = known.iter_mut().zip(&paths).filter(|((.., entry), _)| entry.is_none());
        in_parallel(unread, |((.., entry), (path, _))| *entry = Some(Entry::of(path)));
        let known =
            known.into_iter().map(|(key, stamp, it)| (key, stamp, it.unwrap_or(Entry::Other)));
        let known = Remembered::from_iter(known);
        if let Some(cache) = cache.filter(|_| !is_unchanged) {
            save(cache, &known);
        }
        let files = paths.into_iter().zip(known);
        self.files.extend(files.map(|((path, relative), (.., entry))| Listed {
            path,
            relative,
            entry,
        }));
        Ok(())
    }

    /// The file that is Linux itself, if there is but one.
    pub fn linux_kernel(&self) -> Option<&Path> {
        let is_kernel =
            |it: &&Listed| matches!(&it.entry, Entry::Code(it) if it.kind == Kind::Linux);
        let is_final = |it: &&Listed| {
            it.path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"vmlinux"))
        };
        match *Vec::from_iter(self.files.iter().filter(is_kernel).filter(is_final)) {
            [kernel] => Some(&kernel.path),
            _ => None,
        }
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

fn save(cache: &Path, known: &Remembered) -> Option<()> {
    let folder = cache.parent()?;
    fs::create_dir_all(folder).ok()?;
    let mut partial = tempfile::NamedTempFile::new_in(folder).ok()?;
    partial.write_all(&postcard::to_stdvec(known).ok()?).ok()?;
    partial.persist(cache).ok().map(drop)
}
