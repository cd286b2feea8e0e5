//! What the base or the change is built from: a commit, and for the change, its uncommitted edits.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::git::{check_out, git, git_paths, hidden_edits};
use crate::store::Stamp;

/// A folder with one of these files was written by CMake, cargo or qperf.
const OUTPUT_FILES: [&str; 3] = ["CMakeCache.txt", "CACHEDIR.TAG", ".qperf-files"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub commit: String,
    edits: BTreeMap<PathBuf, Edit>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Edit {
    /// The stamp shows whether the file changes again. A deleted file has none.
    Tracked(Option<Stamp>),
    Untracked(Option<Stamp>),
    /// A submodule, or a repository that git does not track yet.
    Repository(Source),
}

impl Source {
    pub fn of_commit(id: &str) -> Self {
        Self { commit: id.into(), edits: BTreeMap::new() }
    }

    /// What `git add --all` would commit, and the edits that git has been told to overlook. Leaves
    /// out what compilers wrote, and the folders in `outputs`, which are qperf's.
    pub fn of_work_tree(root: &Path, outputs: &[PathBuf]) -> Result<Self, Error> {
        let mut source = Self::of_commit(&git(root, &["rev-parse", "HEAD"])?);
        let flags = ["--porcelain", "-z", "--no-renames", "-uall", "--ignore-submodules=none"];
        let status = git(root, &[&["status"], &flags[..]].concat())?;
        let hidden = hidden_edits(root)?;
        let listed = status.split('\0').filter_map(|entry| entry.split_at_checked(3));
        for (state, name) in listed.chain(hidden.iter().map(|name| (" M ", name.as_str()))) {
            let path = root.join(name);
            let is_output = |folder: &Path| {
                outputs.iter().any(|it| it == folder)
                    || OUTPUT_FILES.iter().any(|file| folder.join(file).exists())
            };
            let mut folders = path.ancestors().take_while(|&folder| folder != root);
            let edit = match state {
                "?? " if is_object(&path) || folders.any(is_output) => continue,
                _ if path.join(".git").exists() => {
                    Edit::Repository(Self::of_work_tree(&path, outputs)?)
                }
                "?? " => Edit::Untracked(Stamp::of(&path)),
                _ => Edit::Tracked(Stamp::of(&path)),
            };
            source.edits.insert(name.into(), edit);
        }
        Ok(source)
    }

    /// Whether a tracked file has been edited, or a source file added that git does not track yet.
    pub fn is_edited(&self) -> bool {
        self.edits.iter().any(|(path, edit)| matches!(edit, Edit::Tracked(_)) || is_compiled(path))
    }

    /// The paths at which two sources may differ.
    pub(super) fn differences(
        &self,
        other: &Self,
        root: &Path,
    ) -> Result<BTreeSet<PathBuf>, Error> {
        let compare = ["diff-tree", "-r", "-z", "--name-only", &self.commit, &other.commit];
        let edited = self.edits.keys().chain(other.edits.keys());
        let edited = edited.filter(|&path| self.edits.get(path) != other.edits.get(path));
        Ok(git_paths(root, &compare)?.into_iter().chain(edited.cloned()).collect())
    }

    /// Puts the source's files into `folder`. An untracked file with the name of one of the
    /// `products` of the base's build is left out, as the user's own build must have made it.
    pub(super) fn write(
        &self,
        origin: &Path,
        folder: &Path,
        products: &BTreeSet<PathBuf>,
    ) -> Result<(), Error> {
        check_out(origin, folder, &self.commit)?;
        for (name, edit) in &self.edits {
            let (from, to) = (origin.join(name), folder.join(name));
            match edit {
                Edit::Untracked(_) if products.contains(name) => {}
                Edit::Repository(source) => {
                    source.write(&from, &to, &BTreeSet::new())?;
                    // Otherwise a build's `git submodule update` would restore the committed version.
                    let name = name.to_string_lossy();
                    let link = format!("160000,{},{}", source.commit, name.trim_end_matches('/'));
                    git(folder, &["update-index", "--add", "--cacheinfo", &link])?;
                }
                _ => copy(&from, &to).map_err(Error::file("copy", &from))?,
            }
        }
        Ok(())
    }
}

/// Whether a file is compiled directly. Every build notices an edit to such a file, but may miss an
/// edit to a header or to its flags.
pub(super) fn is_compiled(path: &Path) -> bool {
    has_extension(path, &["c", "cc", "cpp", "cxx", "rs", "S", "s", "zig"])
}

pub(super) fn is_object(path: &Path) -> bool {
    has_extension(path, &["o", "obj", "d"])
}

pub(super) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|extension| extensions.iter().any(|it| extension == *it))
}

/// Makes `to` the same file or link as `from`, or removes `to` if `from` is neither.
fn copy(from: &Path, to: &Path) -> std::io::Result<()> {
    let _ = fs::remove_file(to).or_else(|_| fs::remove_dir_all(to));
    let Some(file) = from.symlink_metadata().ok().filter(|it| !it.is_dir()) else { return Ok(()) };
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    if file.is_symlink() { symlink(fs::read_link(from)?, to) } else { fs::copy(from, to).map(drop) }
}
