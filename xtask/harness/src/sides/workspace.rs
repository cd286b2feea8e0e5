//! The private folder in which commits are built. The two sides of a check, the base and the change,
//! are moved to the same path in turn, so that nothing in a build can tell them apart. Both builds
//! are kept for the next check.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::source::{Source, is_compiled};
use super::variables::Variables;
use crate::error::{Error, GitError};
use crate::git::{Repository, git_paths};
use crate::job::{Case, Config, Surroundings};
use crate::store::{BuildFolder, Stamp, children};

/// This folder has the *live* side, which is being built: its clone, and the folders beside that
/// clone. The other side waits in `PARKED`.
const LIVE: &str = "tree";
const PARKED: &str = "other";
/// The [`Plan`] of the two kept builds. The file exists only while both builds are sound.
const PLAN_FILE: &str = "recipe.json";

pub struct Workspace<'a> {
    pub(super) repository: &'a Repository,
    pub(super) home: BuildFolder,
    /// The root of the live side's clone.
    pub(super) root: PathBuf,
    pub surroundings: Surroundings,
    pub(super) variables: Variables,
    cases: &'a [&'a Case],
    /// The files that differ between the sides or from their kept builds. Both sides compile each of
    /// them again, so that whatever a build fails to notice is as stale on one side as on the other.
    pub(super) differing: BTreeSet<PathBuf>,
    /// When the live side got its source.
    pub(super) began: SystemTime,
    /// The guest's files and objects that a build wrote outside the workspace.
    pub(super) written_outside: Mutex<BTreeSet<PathBuf>>,
    /// A source file from outside the repository that a side compiled.
    pub(super) outside_source: OnceLock<PathBuf>,
    /// The untracked files of the last side that was built.
    products: BTreeSet<PathBuf>,
}

/// What the two sides are built from.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    /// A digest of the cases, the environment and the included files.
    setting: u64,
    base: Source,
    change: Source,
}

impl<'a> Workspace<'a> {
    pub fn open(repository: &'a Repository, cases: &'a [&'a Case]) -> Result<Self, Error> {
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
        Ok(Self {
            repository,
            home,
            root,
            surroundings,
            variables,
            cases,
            differing: BTreeSet::new(),
            began: SystemTime::now(),
            written_outside: Mutex::default(),
            outside_source: OnceLock::new(),
            products: BTreeSet::new(),
        })
    }

    /// Begins a check by making the base live. The last check's builds are reused only if nothing but
    /// compiled files has changed, since a Makefile seldom notices a change to its flags or headers.
    pub fn enter_base(
        &mut self,
        base: Source,
        change: Source,
        may_reuse: bool,
    ) -> Result<Plan, Error> {
        let mut hasher = DefaultHasher::new();
        self.variables.affecting_build().for_each(|variable| variable.hash(&mut hasher));
        self.cases.iter().for_each(|case| case.guest_keys().hash(&mut hasher));
        let included =
            self.included().into_iter().flat_map(|it| WalkDir::new(it).sort_by_file_name());
        included.flatten().for_each(|entry| Stamp::of(entry.path()).hash(&mut hasher));
        let (setting, root) = (hasher.finish(), &self.repository.root);

        let may_reuse =
            may_reuse && self.cases.iter().all(|it| it.flags.sampling.is_deterministic());
        let file = self.home.path.join(PLAN_FILE);
        let last = fs::read(&file).ok().and_then(|it| serde_json::from_slice::<Plan>(&it).ok());
        let edited = last.filter(|it| may_reuse && it.setting == setting).and_then(|last| {
            let in_base = last.base.differences(&base, root).ok()?;
            let edited = &in_base | &last.change.differences(&change, root).ok()?;
            edited.iter().all(|it| is_compiled(it) && root.join(it).is_file()).then_some(edited)
        });
        self.differing = base.differences(&change, root)?;
        match edited {
            Some(edited) => self.differing.extend(edited),
            None => self.clear()?,
        }
        let _ = fs::remove_file(file);
        self.swap_and_enter(&base)?;
        Ok(Plan { setting, base, change })
    }

    /// Makes the change live. The base must have been built.
    pub fn enter_change(&mut self, plan: &Plan) -> Result<(), Error> {
        self.products.extend(git_paths(&self.root, &["ls-files", "--others", "-z"])?);
        self.swap_and_enter(&plan.change)
    }

    /// Parks the live side, and makes the parked side live with this source.
    fn swap_and_enter(&mut self, source: &Source) -> Result<(), Error> {
        let [live, parked, swap] = [LIVE, PARKED, "spare"].map(|name| self.home.path.join(name));
        for (from, to) in [(&live, &swap), (&parked, &live), (&swap, &parked)] {
            if from.exists() {
                fs::rename(from, to).map_err(Error::file("move", from))?;
            }
        }
        self.enter(source)
    }

    /// Gives the live side this source, on top of what was built there.
    pub fn enter(&mut self, source: &Source) -> Result<(), Error> {
        self.backdate_outside_files();
        let is_fresh = !self.root.exists();
        source.write(&self.repository.root, &self.root, &self.products)?;
        let redirected = self.variables.redirects.iter().map(|(_, private)| private);
        for folder in redirected.chain([&self.surroundings.folder]) {
            fs::create_dir_all(folder).map_err(Error::file("create", folder))?;
        }
        if is_fresh {
            self.included().into_iter().try_for_each(|path| self.copy_in(path))?;
            self.link_neighbours();
        }
        self.began = SystemTime::now();
        let files = self.differing.iter().filter(|&it| !self.products.contains(it));
        files.for_each(|file| set_time(&self.root.join(file), self.began));
        Ok(())
    }

    /// The live side's version of the user's config file, if the side has that file.
    pub fn read_config(&self, path: &Path) -> Result<Option<Config>, Error> {
        let path = path.canonicalize().unwrap_or_default();
        let own = path.strip_prefix(&self.repository.root).map(|name| self.root.join(name));
        own.ok().filter(|it| it.exists()).map(|it| Config::read_for_gate(&it)).transpose()
    }

    /// A file of the live side that has the same name as `file`, at a path that the user's tree lacks.
    pub fn moved_file(&self, file: &Path) -> Result<Option<PathBuf>, Error> {
        let mut files = git_paths(&self.root, &["ls-files", "-z"])?.into_iter();
        let is_gone = |it: &Path| !self.repository.root.join(it).exists();
        Ok(files.find(|it| it.file_name() == file.file_name() && is_gone(it)))
    }

    pub fn clear(&self) -> Result<(), Error> {
        self.home.empty()
    }

    /// Lets the next check build on both sides, unless they shared a file outside the workspace.
    pub fn allow_reuse(&self, plan: &Plan) {
        if self.outside_files().is_empty() {
            let text = serde_json::to_vec(plan).unwrap_or_default();
            let _ = fs::write(self.home.path.join(PLAN_FILE), text);
        }
    }

    /// Makes what a side's build left outside look old, so that the next build replaces it.
    fn backdate_outside_files(&self) {
        self.outside_files().iter().for_each(|file| set_time(file, SystemTime::UNIX_EPOCH));
    }

    /// The files that a build wrote outside the workspace.
    fn outside_files(&self) -> Vec<PathBuf> {
        let filled =
            self.variables.empty_folders.iter().flat_map(|it| WalkDir::new(it).min_depth(1));
        let written = self.written_outside.lock().expect("no holder panics").clone();
        filled.flatten().map(walkdir::DirEntry::into_path).chain(written).collect()
    }

    fn included(&self) -> BTreeSet<&PathBuf> {
        self.cases.iter().flat_map(|case| &case.include).collect()
    }

    /// Copies one of the paths of `include` to the live side.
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

    /// Links the repositories, toolchains and west workspace beside the user's repository, which a
    /// build may reach through `..`. Any other folder there could be the user's build folder.
    fn link_neighbours(&self) {
        let Some(parent) = self.repository.root.parent() else { return };
        for path in children(parent) {
            let Some(name) = path.file_name() else { continue };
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
        self.backdate_outside_files();
    }
}

/// Sets a file's mtime. A symlink is skipped, as it may point to one of the user's files.
fn set_time(file: &Path, time: SystemTime) {
    if file.symlink_metadata().is_ok_and(|it| it.is_file()) {
        let _ = File::open(file).and_then(|file| file.set_modified(time));
    }
}
