//! The user's cache, `~/.cache/qperf`, which all projects share. The cache only saves time and space, so
//! any of it may be deleted at any time.

use std::env;
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::symlink;
use std::path::{self, Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::files::children;

/// An entry that has not been used for this long is evicted.
const LIFETIME: Duration = Duration::from_secs(14 * 24 * 3600);

pub(super) fn cache_folder(name: &str) -> Option<PathBuf> {
    let stated = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    Some(stated.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("qperf").join(name))
}

pub(super) fn hashed(path: &Path) -> String {
    format!("{:016x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(path))
}

pub(super) fn is_expired(file: &Path) -> bool {
    let used = file.metadata().and_then(|it| it.modified());
    used.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > LIFETIME))
}

/// The file that caches the index of a `--symbols` folder. This also evicts expired indexes.
pub fn catalog_file(root: &Path) -> Option<PathBuf> {
    let folder = cache_folder("catalogs")?;
    let file = folder.join(format!("{}-{}", hashed(&root.canonicalize().ok()?), build_stamp()));
    let _ = File::open(&file).and_then(|file| file.set_modified(SystemTime::now()));
    for expired in children(&folder).filter(|it| is_expired(it)) {
        let _ = fs::remove_file(expired);
    }
    Some(file)
}

/// Remembers that a run has this copy of an ELF, so that runs anywhere can hard-link to the copy.
pub fn remember_copy(file: &Path) -> Option<()> {
    let (folder, file) = (cache_folder("kept")?, path::absolute(file).ok()?);
    fs::create_dir_all(&folder).ok()?;
    symlink(&file, folder.join(hashed(&file))).ok()
}

/// The remembered copies that have this name. A copy that is gone is forgotten.
pub fn remembered_copies(name: &Path) -> impl Iterator<Item = PathBuf> {
    let links = cache_folder("kept").into_iter().flat_map(|folder| children(&folder));
    let files = links.filter_map(|link| {
        let file = fs::read_link(&link).ok().filter(|file| file.exists());
        if file.is_none() {
            let _ = fs::remove_file(link);
        }
        file
    });
    files.filter(move |file| file.ends_with(name))
}

/// Identifies this build of qperf. A cached file is valid only for the build that made it.
pub fn build_stamp() -> String {
    let built = env::current_exe().and_then(fs::metadata).and_then(|program| program.modified());
    let stamp = built.unwrap_or(UNIX_EPOCH).duration_since(UNIX_EPOCH).unwrap_or_default();
    format!("{}-{:x}", env!("CARGO_PKG_VERSION"), stamp.as_nanos())
}
