//! Checks after a build that what is about to boot is the side's own.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use qperf_binary::{Binary, source_files};
use walkdir::WalkDir;

use super::variables::is_object;
use super::workspace::Workspace;
use crate::error::GitError;
use crate::store::Stamp;

impl Workspace<'_> {
    /// `inputs` are the files that QEMU will open, the kernel first.
    pub fn audit<'a>(
        &self,
        inputs: &[PathBuf],
        binaries: impl Iterator<Item = &'a Binary>,
    ) -> Result<(), GitError> {
        let inputs = Vec::from_iter(inputs.iter().filter_map(|file| file.canonicalize().ok()));
        let mut written = self.written_outside.lock().expect("no holder panics");
        let mut has_own = false;
        for file in &inputs {
            // What the other side left has been dated to the epoch.
            let is_left =
                file.metadata().and_then(|it| it.modified()).is_ok_and(|it| it == UNIX_EPOCH);
            let is_new =
                !is_left && Stamp::of(file).is_some_and(|stamp| stamp.is_since(self.began));
            if self.holds(file) {
                has_own = true;
            } else if file.starts_with(&self.repository.root) || !is_new && written.contains(file) {
                return Err(GitError::SharedKernel(file.clone()));
            } else if is_new {
                has_own = true;
                written.insert(file.clone());
            }
        }
        if let Some(kernel) = inputs.first().filter(|_| !has_own) {
            return Err(GitError::SharedKernel(kernel.clone()));
        }
        let named = Vec::from_iter(binaries.flat_map(source_files).filter(|it| it.is_absolute()));
        let sources = Vec::from_iter(named.iter().filter_map(|file| file.canonicalize().ok()));
        written.extend(self.objects_of_neighbours(&sources));
        let foreign = sources.iter().find(|file| !self.holds(file) && self.is_copy(file, &sources));
        // Only the user's own build reaches a neighbour from the user's folder.
        let is_users = |file: &&PathBuf| {
            file.strip_prefix(&self.repository.root).is_ok_and(|it| it.starts_with(".."))
        };
        let foreign = foreign.or(named.iter().find(is_users));
        foreign.map_or(Ok(()), |file| Err(GitError::SharedSource(file.clone())))
    }

    /// What this side's build compiled in place, in folders beside the repository.
    fn objects_of_neighbours(&self, sources: &[PathBuf]) -> Vec<PathBuf> {
        let links = fs::read_dir(self.root.with_file_name("")).into_iter().flatten().flatten();
        let folders = links.filter_map(|link| fs::read_link(link.path()).ok()?.canonicalize().ok());
        let used = folders.filter(|folder| sources.iter().any(|file| file.starts_with(folder)));
        let files = used.flat_map(WalkDir::new).flatten().map(walkdir::DirEntry::into_path);
        let is_new = |file: &Path| Stamp::of(file).is_some_and(|it| it.is_since(self.began));
        files.filter(|file| is_object(file) && is_new(file)).collect()
    }

    fn holds(&self, file: &Path) -> bool {
        file.starts_with(&self.home.path)
    }

    /// Whether a file was compiled in place of the side's own: from the user's folder, or, for a file
    /// that the change touches, from another checkout of the project.
    fn is_copy(&self, file: &Path, compiled: &[PathBuf]) -> bool {
        if let Ok(name) = file.strip_prefix(&self.repository.root) {
            return self.root.join(name).exists();
        }
        let tails = file.ancestors().skip(1).filter_map(|folder| file.strip_prefix(folder).ok());
        let mut own = tails.filter(|&it| self.differing.contains(it)).map(|it| self.root.join(it));
        own.any(|own| !compiled.contains(&own) && fs::read(own).ok() == fs::read(file).ok())
    }
}

/// A build in the user's folder starts from the user's objects, and many a Makefile misses a header.
pub fn audit_in_place<'a>(binaries: impl Iterator<Item = &'a Binary>) -> Result<(), GitError> {
    let time = |file: &Path| file.metadata().and_then(|it| it.modified()).ok();
    for binary in binaries {
        let is_header = |file: &Path| file.extension().is_some_and(|it| it == "h" || it == "hpp");
        let is_newer = |file: &PathBuf| {
            file.is_absolute() && is_header(file) && time(file) > time(binary.path())
        };
        if let Some(header) = source_files(binary).into_iter().find(is_newer) {
            return Err(GitError::Stale { header, kernel: binary.path().into() });
        }
    }
    Ok(())
}
