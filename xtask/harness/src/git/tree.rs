//! A temporary place in which other commits are built, and the way from the user's paths into it.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use regex::{Captures, Regex};

use super::command::LOCAL_VARIABLES;
use super::repository::Repository;
use super::worktree::Worktree;
use crate::error::Error;
use crate::job::Surroundings;
use crate::qemu::Scratch;

/// Cargo goes by modification times, so in a shared folder it takes one commit's build for another's.
const CARGO_FOLDER: &str = "CARGO_TARGET_DIR";

pub struct Tree {
    /// They stand for the current folder.
    pub surroundings: Surroundings,
    /// Each of the user's folders, with the one that takes its place.
    moves: Vec<(PathBuf, PathBuf)>,
    worktree: Worktree,
    /// The scratch folder, with links resolved.
    home: PathBuf,
    _scratch: Scratch,
}

impl Tree {
    /// It has no files until `switch_to`.
    pub fn new(repository: &Repository, commit: &str) -> Result<Self, Error> {
        let scratch = Scratch::new()?;
        let home = scratch.path().canonicalize().map_err(Error::file("find", scratch.path()))?;
        // Some builds take the folder's name for the project's.
        let name = repository.root.file_name().unwrap_or("root".as_ref());
        let root = home.join("tree").join(name);
        let worktree = Worktree::add(&repository.root, &root, commit)?;

        let folder = root.join(&repository.prefix).components().collect::<PathBuf>();
        let cargo = env::var_os(CARGO_FOLDER).and_then(|it| std::path::absolute(it).ok());
        let cargo = cargo.map(|theirs| match theirs.strip_prefix(&repository.root) {
            Ok(inside) => (theirs.clone(), root.join(inside)),
            Err(_) => (theirs, home.join("cargo")),
        });
        let own = cargo.iter().map(|(_, ours)| (CARGO_FOLDER, ours)).chain([("PWD", &folder)]);
        let own = own.map(|(name, path)| (OsString::from(name), OsString::from(path)));
        let inherited =
            env::vars_os().filter(|(name, _)| LOCAL_VARIABLES.iter().all(|it| name != it));
        let environment = inherited.chain(own).collect();

        let roots = [Some(repository.root.clone()), root_as_typed(repository)];
        let moves =
            cargo.into_iter().chain(roots.into_iter().flatten().map(|it| (it, root.clone())));
        let surroundings = Surroundings { folder, environment };
        Ok(Self { surroundings, moves: moves.collect(), worktree, home, _scratch: scratch })
    }

    pub fn switch_to(&mut self, commit: &str, keeps_builds: bool) -> Result<(), Error> {
        if !keeps_builds {
            let _ = fs::remove_dir_all(self.home.join("cargo"));
        }
        self.worktree.switch_to(commit, keeps_builds)?;
        let folder = &self.surroundings.folder;
        fs::create_dir_all(folder).map_err(Error::file("create", folder))
    }

    /// The file's links must be resolved.
    pub fn holds(&self, file: &Path) -> bool {
        file.starts_with(&self.home)
    }

    /// Points each absolute path into the user's folders here.
    pub fn rewrite(&self, text: &str) -> String {
        rewrite(text, &self.moves)
    }
}

/// The root as the user's shell knows it, which may be through a link.
fn root_as_typed(repository: &Repository) -> Option<PathBuf> {
    let current = PathBuf::from(env::var_os("PWD")?);
    let root = current.ancestors().nth(repository.prefix.components().count())?;
    (root.canonicalize().ok()? == repository.root).then(|| root.into())
}

fn rewrite(text: &str, moves: &[(PathBuf, PathBuf)]) -> String {
    let folders = Vec::from_iter(moves.iter().map(|it| regex::escape(&it.0.to_string_lossy())));
    // A path may follow a short flag, as in `-o/src/kernel`, but not a part of another path.
    let pattern = format!(r"((?:^|\s)-\w|^|[^\w./~)}}-])({})([\w.-]?)", folders.join("|"));
    let moved = |found: &Captures| match moves
        .iter()
        .find(|(old, _)| old == Path::new(&found[2]) && found[3].is_empty())
    {
        Some((_, new)) => format!("{}{}", &found[1], new.display()),
        None => found[0].into(),
    };
    Regex::new(&pattern).expect("its paths are escaped").replace_all(text, moved).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_are_moved() {
        let moves = [("/src".into(), "/tmp/src".into())];
        let moved = "cc -I/src -o /src/k file=/src/a,b '/src'";
        assert_eq!(rewrite(moved, &moves), moved.replace("/src", "/tmp/src"));
        let kept = "/src2/k ./src/k /usr/src/k a/src ${X}/src $(pwd)/src /src.img";
        assert_eq!(rewrite(kept, &moves), kept);
    }
}
