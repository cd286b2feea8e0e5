//! Measures cases at other commits, from the history or else in a work tree of their own.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use qperf_analyzer::internal::compare::Snapshot;
use qperf_analyzer::internal::run::{Commit, Run};

use super::cases::{CaseFlags, defaults};
use super::measure::{Measured, Task};
use super::pool::measure_all;
use super::toolchain;
use crate::cli::terminal::Terminal;
use crate::error::{Error, GitError, InputError};
use crate::git::{Repository, Tree};
use crate::job::{Case, Config};
use crate::store::{Reuse, RunFolder, Stamp, Store};
use crate::supervise::Observer;

pub struct Past<'a> {
    pub repository: &'a Repository,
    /// The config's path in each commit. A file that git does not track has none.
    pub config_name: Option<String>,
    pub jobs: usize,
    pub reuses_results: bool,
    /// Each commit is built on top of the last one's build.
    pub keeps_builds: bool,
    /// How many commits had to be checked out.
    pub builds: usize,
    config_path: &'a Path,
    toolchain: u64,
    tree: Option<Tree>,
}

/// Today's case, the commit's own if it has one, and the run folder.
pub struct Wanted<'a> {
    pub case: &'a Case,
    pub earlier: Option<&'a Case>,
    /// In place of the case's own number.
    pub schedules: Option<u32>,
    pub out: PathBuf,
}

pub struct Earlier {
    pub snapshot: Snapshot,
    /// The files that its build wrote outside its work tree. The next build must write them again.
    pub left_outside: Vec<Stamp>,
}

impl<'a> Past<'a> {
    pub fn new(repository: &'a Repository, flags: &'a CaseFlags) -> Self {
        Self {
            repository,
            config_name: repository.tracked_name(flags.config_path()),
            jobs: 1,
            reuses_results: true,
            keeps_builds: false,
            builds: 0,
            config_path: flags.config_path(),
            toolchain: toolchain::digest(),
            tree: None,
        }
    }

    /// `None` if the commit has no such file that can be read.
    pub fn config_at(&self, commit: &Commit) -> Option<Config> {
        let text = self.repository.file_at(&commit.id, self.config_name.as_ref()?)?;
        Config::parse(&text, &defaults()).ok()
    }

    /// Gives an outcome for each of `wanted`. It fails as a whole only if git does.
    pub fn measure(
        &mut self,
        commit: &Commit,
        wanted: &[Wanted],
        terminal: &mut Terminal,
    ) -> Result<Vec<Result<Earlier, Error>>, Error> {
        let (mut outcomes, mut missing) = (Vec::new(), Vec::new());
        for (index, Wanted { case, earlier, schedules, out }) in wanted.iter().enumerate() {
            let case = case.with_guest_of(earlier.unwrap_or(case)).map_err(self.unfit())?;
            let key = self.key(&case, *schedules);
            let known = self.recall(&case.name, key, commit, out, terminal);
            missing.extend(known.is_none().then_some((index, case, key)));
            outcomes.push(known.map(Ok));
        }
        if !missing.is_empty() {
            self.check_out(commit, terminal)?;
        }
        let Some(tree) = &self.tree else { return Ok(outcomes.into_iter().flatten().collect()) };

        let place = &tree.surroundings;
        let moved =
            missing.iter().map(|(_, it, _)| it.moved_to(&place.folder, |it| tree.rewrite(it)));
        let moved: Vec<_> = moved.collect::<Result<_, _>>().map_err(self.unfit())?;
        let tasks = moved.iter().zip(&missing).map(|(case, &(index, ..))| Task {
            case,
            title: format!("case {} at {commit}", case.name),
            schedules: wanted[index].schedules,
            commit: Some(commit.clone()),
            surroundings: Some(place),
            out: wanted[index].out.clone(),
        });
        let began = SystemTime::now();
        measure_all(&Vec::from_iter(tasks), self.jobs, terminal, |number, measured, terminal| {
            let (index, case, key) = &missing[number];
            outcomes[*index] = Some(
                measured.and_then(|it| self.accept(&case.name, *key, it, tree, began, terminal)),
            );
        });
        Ok(outcomes.into_iter().flatten().collect())
    }

    fn unfit(&self) -> impl Fn(String) -> InputError {
        |reason| InputError::Config { path: self.config_path.into(), reason }
    }

    fn check_out(&mut self, commit: &Commit, terminal: &mut Terminal) -> Result<(), Error> {
        terminal.progress(&format!("checking out {commit}"));
        let tree = match self.tree.take() {
            Some(tree) => tree,
            None => Tree::new(self.repository, &commit.id)?,
        };
        self.builds += 1;
        self.tree.insert(tree).switch_to(&commit.id, self.keeps_builds)?;
        terminal.end_progress();
        Ok(())
    }

    fn key(&self, case: &Case, schedules: Option<u32>) -> u64 {
        let mut hasher = DefaultHasher::new();
        let job = (case.keys.to_string(), schedules, &self.repository.prefix);
        (job, self.toolchain).hash(&mut hasher);
        hasher.finish()
    }

    fn recall(
        &self,
        case: &str,
        key: u64,
        commit: &Commit,
        out: &Path,
        terminal: &mut Terminal,
    ) -> Option<Earlier> {
        // A run of another commit must not pass for this one's.
        if Run::open(out).is_ok_and(|run| run.commit.as_ref() != Some(commit)) {
            let _ = RunFolder::lock(out).and_then(RunFolder::discard);
        }
        let history = Some(Store::default().history()).filter(|_| self.reuses_results)?;
        let snapshot = history.reusable(case, commit, key)?;
        terminal.print(&format!("case {case} at {commit} is cached\n"));
        Some(Earlier { snapshot, left_outside: Vec::new() })
    }

    /// Makes sure that what ran was the commit's own kernel, and adds it to the history.
    fn accept(
        &self,
        case: &str,
        key: u64,
        Measured { mut snapshot, inputs }: Measured,
        tree: &Tree,
        began: SystemTime,
        terminal: &mut Terminal,
    ) -> Result<Earlier, Error> {
        let is_users = |file: &Stamp| file.path.starts_with(&self.repository.root);
        let is_own =
            |file: &Stamp| tree.holds(&file.path) || file.is_since(began) && !is_users(file);
        if let Some(kernel) = inputs.first().filter(|kernel| !is_own(kernel)) {
            if is_users(kernel) || !inputs.iter().any(is_own) {
                return Err(GitError::SharedKernel(kernel.path.clone()).into());
            }
            let kernel = kernel.path.display();
            snapshot
                .cautions
                .push(format!("no build writes {kernel}, so every commit boots the same one"));
        }
        let outside = Vec::from_iter(inputs.into_iter().filter(|file| !tree.holds(&file.path)));
        let left_outside = Vec::from_iter(outside.iter().filter(|file| is_own(file)).cloned());
        let repeats = snapshot.events[0].method.iter().any(|method| method.deterministic)
            && snapshot.cautions.is_empty()
            && snapshot.doubled_metric.is_none()
            && left_outside.is_empty();
        let reuse = repeats.then_some(Reuse { key, inputs: outside });
        remember(self.repository, case, &snapshot, reuse, terminal);
        Ok(Earlier { snapshot, left_outside })
    }
}

/// Says which commit a failed build or run was of. An error about commits says enough already.
pub fn unmeasured(commit: &Commit, error: Error) -> Error {
    match error {
        Error::Git(_) => error,
        _ => GitError::Unmeasured { commit: commit.to_string(), cause: error.to_string() }.into(),
    }
}

/// Adds to the case's history. A verdict does not depend on that, so a failure is only a warning.
pub fn remember(
    repository: &Repository,
    case: &str,
    snapshot: &Snapshot,
    reuse: Option<Reuse>,
    terminal: &mut Terminal,
) {
    let Some(commit) = &snapshot.commit else { return };
    let facts = repository.facts(&commit.id).map_err(Error::from);
    if let Err(error) =
        facts.and_then(|it| Store::default().history().add(case, snapshot, it, reuse))
    {
        terminal.warn(&[format!("the run is missing from the history: {error}")]);
    }
}
