//! Checks that each *side*, the base or the change, boots what it built from its own source in the
//! private [`Workspace`]. Otherwise both could boot the same kernel, and any slowdown would pass.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use itertools::Itertools;
use qperf_binary::{Binary, source_files};
use walkdir::{DirEntry, WalkDir};

use super::dependencies::is_unversioned_source;
use super::source::{has_extension, is_object};
use super::variables::is_build_folder;
use super::workspace::Workspace;
use crate::error::GitError;
use crate::job::Case;
use crate::store::{Stamp, children};

impl Workspace<'_> {
    /// Refuses, before anything is built, a case whose paths show that its build writes outside the
    /// workspace. Both sides would write the same files there, over the user's own build.
    pub(super) fn refuse_outside_output(&self, case: &Case) -> Result<(), GitError> {
        let guest = &case.flags.guest;
        let script = case.build.as_deref().and_then(shlex::split).unwrap_or_default();
        let home = std::env::var("HOME").unwrap_or_default() + "/";
        let words = script.iter().chain(&guest.command).flat_map(|word| word.split('='));
        let words = words.map(|it| it.replace("$HOME/", &home).replace("~/", &home));
        let mut code = Vec::from_iter(guest.elf.iter().map(|elf| elf.path.clone()));
        code.extend(guest.image.clone());
        // Each pair may be an option and its value, as in `-B /tmp/build` or `O=/tmp/build`.
        for (option, value) in words.tuple_windows() {
            let (option, path) = (option.replace('-', "_"), self.surroundings.folder.join(value));
            let may_be_folder = path.is_dir() || !path.exists();
            if ["_kernel", "_initrd"].contains(&option.as_str()) {
                code.push(path);
            } else if may_be_folder
                && !self.owns(&path)
                && is_build_folder(&option, &path, self.repository)
            {
                return Err(GitError::OutsideOutput(path));
            }
        }
        // Some code, such as firmware, may come ready-made from outside, but not all of it.
        let has_own = code.iter().chain(&guest.symbols).any(|it| self.owns(it));
        match code.first() {
            Some(kernel) if !has_own => Err(GitError::OutsideOutput(kernel.clone())),
            _ => Ok(()),
        }
    }

    /// Checks a finished build. `inputs` are the files that QEMU will open, the kernel first.
    pub fn audit<'a>(
        &self,
        inputs: &[PathBuf],
        binaries: impl Iterator<Item = &'a Binary>,
    ) -> Result<(), GitError> {
        let inputs = Vec::from_iter(inputs.iter().filter_map(|file| file.canonicalize().ok()));
        let mut written = self.written_outside.lock().expect("no holder panics");
        let mut has_own = false;
        for file in &inputs {
            if self.owns(file) {
                has_own = true;
            } else if self.is_fresh(file) && !file.starts_with(&self.repository.root) {
                has_own = true;
                written.insert(file.clone());
            } else if file.starts_with(&self.repository.root) || written.contains(file) {
                return Err(GitError::SharedKernel(file.clone()));
            }
        }
        if !has_own && let Some(kernel) = inputs.first() {
            return Err(GitError::SharedKernel(kernel.clone()));
        }
        let named = Vec::from_iter(binaries.flat_map(source_files).filter(|it| it.is_absolute()));
        let sources = Vec::from_iter(named.iter().filter_map(|file| file.canonicalize().ok()));
        written.extend(self.objects_in_neighbours(&sources));
        let outside = sources.iter().find(|it| !self.owns(it) && is_unversioned_source(it));
        outside.inspect(|file| _ = self.outside_source.get_or_init(|| file.into()));
        let foreign =
            sources.iter().find(|file| !self.owns(file) && self.replaces_own(file, &sources));
        // A path such as `REPOSITORY/../sdk/a.c` shows an object that the user's own build compiled.
        let by_user = named.iter().find(|file| file.starts_with(self.repository.root.join("..")));
        foreign.or(by_user).map_or(Ok(()), |file| Err(GitError::SharedSource(file.clone())))
    }

    /// The objects that this side's build wrote into linked folders beside the repository.
    fn objects_in_neighbours(&self, sources: &[PathBuf]) -> Vec<PathBuf> {
        let links = children(&self.root.with_file_name(""));
        let folders = links.filter_map(|link| fs::read_link(link).ok()?.canonicalize().ok());
        let used = folders.filter(|folder| sources.iter().any(|file| file.starts_with(folder)));
        let files = used.flat_map(WalkDir::new).flatten().map(DirEntry::into_path);
        files.filter(|file| is_object(file) && self.is_fresh(file)).collect()
    }

    /// Whether a path, which need not exist yet, is inside the workspace once symlinks are resolved.
    fn owns(&self, path: &Path) -> bool {
        let existing = path.ancestors().find_map(|it| it.canonicalize().ok());
        existing.is_some_and(|it| it.starts_with(&self.home.path))
    }

    /// Whether this side's build wrote the file. The other side's files were backdated to 1970.
    fn is_fresh(&self, file: &Path) -> bool {
        file.metadata().and_then(|it| it.modified()).is_ok_and(|time| time != UNIX_EPOCH)
            && Stamp::of(file).is_some_and(|stamp| stamp.is_since(self.began))
    }

    /// Whether a source file was compiled in place of the side's own: from the user's folder, or,
    /// for a file that the change touches, from another checkout of the project.
    fn replaces_own(&self, file: &Path, compiled: &[PathBuf]) -> bool {
        if let Ok(name) = file.strip_prefix(&self.repository.root) {
            return self.root.join(name).exists();
        }
        let tails = file.ancestors().skip(1).filter_map(|folder| file.strip_prefix(folder).ok());
        let mut own = tails.filter(|&it| self.differing.contains(it)).map(|it| self.root.join(it));
        own.any(|own| !compiled.contains(&own) && fs::read(own).ok() == fs::read(file).ok())
    }
}

/// Refuses a kernel that is older than one of its headers. A build in the user's own folder starts
/// from the user's objects, and many Makefiles do not notice every header.
pub fn refuse_stale_kernel(kernel: &Binary) -> Result<(), GitError> {
    let time = |file: &Path| file.metadata().and_then(|it| it.modified()).ok();
    let is_header = |file: &PathBuf| file.is_absolute() && has_extension(file, &["h", "hpp"]);
    let mut headers = source_files(kernel).into_iter().filter(is_header);
    let newer = headers.find(|header| time(header) > time(kernel.path()));
    newer.map_or(Ok(()), |header| Err(GitError::Stale { header, kernel: kernel.path().into() }))
}
