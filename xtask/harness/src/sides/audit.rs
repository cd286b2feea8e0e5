//! Checks after a build that what is about to boot is the side's own.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use qperf_binary::{Binary, source_files};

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
        let sources = binaries.flat_map(source_files).filter(|file| file.is_absolute());
        let sources = Vec::from_iter(sources.filter_map(|file| file.canonicalize().ok()));
        let foreign = sources.iter().find(|file| !self.holds(file) && self.is_copy(file, &sources));
        foreign.map_or(Ok(()), |file| Err(GitError::SharedSource(file.clone())))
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
