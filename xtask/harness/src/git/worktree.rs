//! A linked work tree with its submodules, which git forgets again however this process ends.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use super::command::git;
use crate::error::Error;
use crate::qemu::Watchdog;

pub struct Worktree {
    /// The user's own work tree.
    source: PathBuf,
    folder: PathBuf,
    /// Git's notes on it, which are in the user's repository.
    notes: PathBuf,
    submodules: Vec<Worktree>,
    _watchdog: Watchdog,
}

impl Worktree {
    /// It has no files until `switch_to`.
    pub fn add(source: &Path, folder: &Path, commit: &str) -> Result<Self, Error> {
        let flags = ["worktree", "add", "--detach", "--no-checkout"].map(OsStr::new);
        git(source, &[&flags[..], &[folder.as_ref(), commit.as_ref()]].concat())?;
        // Asking git could name the user's own .git, should the link be gone.
        let link = folder.join(".git");
        let text = fs::read_to_string(&link).map_err(Error::file("read", &link))?;
        let notes = folder.join(text.trim_start_matches("gitdir: ").trim_end_matches('\n'));
        let _watchdog = Watchdog::removing(&notes)?;
        let (source, folder) = (source.into(), folder.into());
        Ok(Self { source, folder, notes, submodules: Vec::new(), _watchdog })
    }

    pub fn switch_to(&mut self, commit: &str, keeps_builds: bool) -> Result<(), Error> {
        self.submodules.clear();
        git(&self.folder, &["checkout", "--no-recurse-submodules", "--force", "--detach", commit])?;
        if !keeps_builds {
            git(&self.folder, &["clean", "-ffdx"])?;
        }
        let listing = git(&self.folder, &["ls-files", "--stage", "-z"])?;
        for entry in listing.split('\0').filter_map(|entry| entry.strip_prefix("160000 ")) {
            let Some((commit, path)) = entry.split_once(" 0\t") else { continue };
            self.add_submodule(path, commit)?;
        }
        Ok(())
    }

    /// Takes it from the user's copy if that has the commit, which needs no network.
    fn add_submodule(&mut self, path: &str, commit: &str) -> Result<(), Error> {
        let (source, folder) = (self.source.join(path), self.folder.join(path));
        let is_unused = fs::read_dir(&source).is_ok_and(|mut files| files.next().is_none());
        if source.join(".git").exists() && git(&source, &["cat-file", "-e", commit]).is_ok() {
            // An earlier commit's copy may be there.
            let _ = fs::remove_dir_all(&folder);
            let mut submodule = Self::add(&source, &folder, commit)?;
            submodule.switch_to(commit, true)?;
            self.submodules.push(submodule);
        } else if !is_unused {
            // `--init` would write to the user's configuration.
            let update = ["-c", "submodule.active=.", "submodule", "update", "--recursive", "--"];
            git(&self.folder, &[&update[..], &[path]].concat())?;
        }
        Ok(())
    }
}

impl Drop for Worktree {
    fn drop(&mut self) {
        self.submodules.clear();
        for folder in [&self.notes, &self.folder] {
            let _ = fs::remove_dir_all(folder);
        }
        // This works only if the user has no linked work trees.
        let _ = self.notes.parent().map(fs::remove_dir);
    }
}
