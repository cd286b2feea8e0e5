//! The private folder in which commits are built. Both sides take turns at one path, so that nothing
//! in a build can tell them apart, and their builds are kept for the next check.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::source::{Source, is_compiled};
use super::variables::Variables;
use crate::error::{Error, GitError};
use crate::git::{Repository, git_paths};
use crate::job::{Case, Surroundings};
use crate::store::{BuildFolder, Stamp};

/// Holds the side whose turn it is, and the folders beside its repository.
const LIVE: &str = "tree";
const PARKED: &str = "other";
/// Says what the two kept builds were made from. It is there only while both are sound.
const RECIPE_FILE: &str = "recipe.json";

pub struct Workspace<'a> {
    pub(super) repository: &'a Repository,
    pub(super) home: BuildFolder,
    /// Stands for the repository's root.
    pub(super) root: PathBuf,
    pub(super) surroundings: Surroundings,
    pub(super) variables: Variables,
    include: BTreeSet<PathBuf>,
    /// The files that differ between the sides or from their kept builds. Both sides compile each of
    /// them again, so that whatever a build fails to notice is as stale on one side as on the other.
    pub(super) differing: BTreeSet<PathBuf>,
    /// When the present side's turn began.
    pub(super) began: SystemTime,
    /// The guest's files and objects that a build wrote outside the workspace.
    pub(super) written_outside: Mutex<BTreeSet<PathBuf>>,
    /// The untracked files of the last side that was built.
    products: BTreeSet<PathBuf>,
    recipe: Option<Recipe>,
}

#[derive(Serialize, Deserialize)]
struct Recipe {
    /// A digest of the cases, the environment and the included files.
    setting: u64,
    sources: [Source; 2],
}

impl<'a> Workspace<'a> {
    pub fn open(repository: &'a Repository, cases: &[&Case]) -> Result<Self, Error> {
        let home = BuildFolder::lock(&repository.root)?;
        // Some builds take the folder's name for the project's.
        let name = repository.root.file_name().unwrap_or("root".as_ref());
        let root = home.path.join(LIVE).join(name);
        let variables = Variables::new(repository, &root);
        let surroundings = Surroundings {
            folder: root.join(&repository.prefix).components().collect(),
            environment: variables.environment.clone().into_iter().collect(),
            log: Some(home.path.join("build.log")),
        };
        let include = cases.iter().flat_map(|case| case.include.clone()).collect();
        let ((differing, written_outside, products), began) =
            (Default::default(), SystemTime::now());
        Ok(Self {
            repository,
            home,
            root,
            surroundings,
            variables,
            include,
            differing,
            began,
            written_outside,
            products,
            recipe: None,
        })
    }

    /// Keeps the last check's builds if nothing but compiled files has changed since, and else clears
    /// both. A Makefile seldom notices a change to its flags, or to every header.
    pub fn plan(
        &mut self,
        sources: [Source; 2],
        cases: &[&Case],
        may_keep: bool,
    ) -> Result<(), Error> {
        let mut hasher = DefaultHasher::new();
        self.variables.essential().for_each(|variable| variable.hash(&mut hasher));
        cases.iter().for_each(|case| case.guest_keys().hash(&mut hasher));
        let included = self.include.iter().flat_map(|it| WalkDir::new(it).sort_by_file_name());
        included.flatten().for_each(|entry| Stamp::of(entry.path()).hash(&mut hasher));
        let (setting, root) = (hasher.finish(), &self.repository.root);

        let file = self.home.path.join(RECIPE_FILE);
        let last = fs::read(&file).ok().and_then(|it| serde_json::from_slice::<Recipe>(&it).ok());
        let edited = last.filter(|it| may_keep && it.setting == setting).and_then(|last| {
            let [base, change] = [0, 1].map(|it| last.sources[it].differences(&sources[it], root));
            let edited = &base.ok()? | &change.ok()?;
            edited.iter().all(|it| is_compiled(it) && root.join(it).is_file()).then_some(edited)
        });
        self.differing = sources[0].differences(&sources[1], root)?;
        match edited {
            Some(edited) => self.differing.extend(edited),
            None => self.clear()?,
        }
        let _ = fs::remove_file(file);
        self.recipe = Some(Recipe { setting, sources });
        Ok(())
    }

    /// Parks the present side, and brings out the base (0) or the change (1) of the plan.
    pub fn turn_to(&mut self, side: usize) -> Result<(), Error> {
        let source = self.recipe.as_ref().expect("a plan comes first").sources[side].clone();
        if side == 1 {
            let untracked = git_paths(&self.root, &["ls-files", "--others", "-z"])?;
            self.products = untracked.into_iter().collect();
        }
        let [live, parked, spare] = [LIVE, PARKED, "spare"].map(|name| self.home.path.join(name));
        for (from, to) in [(&live, &spare), (&parked, &live), (&spare, &parked)] {
            if from.exists() {
                fs::rename(from, to).map_err(Error::file("move", from))?;
            }
        }
        self.enter(&source)
    }

    /// Gives the present side this source, on top of what was built there.
    pub fn enter(&mut self, source: &Source) -> Result<(), Error> {
        self.outdate_strays();
        let is_fresh = !self.root.exists();
        source.write(&self.repository.root, &self.root, &self.products)?;
        for folder in self.variables.private_folders().chain([&self.surroundings.folder]) {
            fs::create_dir_all(folder).map_err(Error::file("create", folder))?;
        }
        if is_fresh {
            self.include.iter().try_for_each(|path| self.copy_in(path))?;
            self.link_neighbours();
        }
        self.began = SystemTime::now();
        let files = self.differing.iter().filter(|&it| !self.products.contains(it));
        files.for_each(|file| set_time(&self.root.join(file), self.began));
        Ok(())
    }

    /// Where the present side has one of the user's files, if that is in the repository.
    pub fn copy_of(&self, file: &Path) -> Option<PathBuf> {
        Some(self.root.join(file.canonicalize().ok()?.strip_prefix(&self.repository.root).ok()?))
    }

    /// Where the present side has a file of this one's name that the user's tree no longer has.
    pub fn moved_file(&self, file: &Path) -> Result<Option<PathBuf>, Error> {
        let mut files = git_paths(&self.root, &["ls-files", "-z"])?.into_iter();
        Ok(files.find(|it| {
            it.file_name() == file.file_name() && !self.repository.root.join(it).exists()
        }))
    }

    pub fn clear(&self) -> Result<(), Error> {
        self.home.empty()
    }

    /// Lets the next check build on both sides, unless they shared a file outside the workspace.
    pub fn keep(self) {
        if let Some(recipe) = self.recipe.as_ref().filter(|_| self.strays().is_empty()) {
            let text = serde_json::to_vec(recipe).unwrap_or_default();
            let _ = fs::write(self.home.path.join(RECIPE_FILE), text);
        }
    }

    /// Makes what a side's build left outside look old, so that the next build replaces it.
    fn outdate_strays(&self) {
        self.strays().iter().for_each(|file| set_time(file, SystemTime::UNIX_EPOCH));
    }

    fn strays(&self) -> Vec<PathBuf> {
        let filled =
            self.variables.empty_folders.iter().flat_map(|it| WalkDir::new(it).min_depth(1));
        let written = self.written_outside.lock().expect("no holder panics").clone();
        filled.flatten().map(walkdir::DirEntry::into_path).chain(written).collect()
    }

    fn copy_in(&self, path: &Path) -> Result<(), Error> {
        let target = self.surroundings.folder.join(path);
        let folder = target.parent().unwrap_or(&target);
        let _ = fs::create_dir_all(folder);
        let is_inside =
            folder.canonicalize().is_ok_and(|it| it.starts_with(self.home.path.join(LIVE)));
        let copy = || Command::new("cp").args(["-pRH", "--"]).args([path, folder]).output();
        match is_inside && copy().is_ok_and(|it| it.status.success()) {
            true => Ok(()),
            false => Err(GitError::CannotInclude(path.into()).into()),
        }
    }

    /// A build may reach other repositories, toolchains or a west workspace through `..`.
    fn link_neighbours(&self) {
        let Some(parent) = self.repository.root.parent() else { return };
        for neighbour in fs::read_dir(parent).into_iter().flatten().flatten() {
            let (path, name) = (neighbour.path(), neighbour.file_name());
            let has = |name| path.join(name).exists();
            let is_input = has(".git") || has("bin") || parent.join(".west").exists();
            let is_hidden = name.as_encoded_bytes()[0] == b'.' && name != ".west";
            if is_input && !is_hidden && path.is_dir() && !has("CMakeCache.txt") {
                let _ = symlink(&path, self.root.with_file_name(name));
            }
        }
    }
}

impl Drop for Workspace<'_> {
    fn drop(&mut self) {
        self.outdate_strays();
    }
}

/// A link is left alone, as it may lead to one of the user's files.
fn set_time(file: &Path, time: SystemTime) {
    if file.symlink_metadata().is_ok_and(|it| it.is_file()) {
        let _ = File::open(file).and_then(|file| file.set_modified(time));
    }
}
