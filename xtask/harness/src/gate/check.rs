//! Measures each case and assesses it against its baseline or against another commit.

use std::fs;
use std::path::{self, Path, PathBuf};

use qperf_analyzer::internal::compare::{Measurement, is_baseline};
use qperf_analyzer::internal::run::Commit;
use qperf_analyzer::internal::text::{read_text, write_atomically};

use super::assessment::{Assessment, Terms};
use super::bench::{Bench, SCHEDULES, Settings, Shown, Task, remember};
use super::finding::Finding;
use super::trials::{Standing, Trial, trials};
use crate::error::{Error, InputError};
use crate::git::Repository;
use crate::job::{Case, Config};
use crate::sides::{Source, Workspace};
use crate::store::Store;

/// The trailer of a commit that names a case to accept.
pub const ACCEPT_TRAILER: &str = "Qperf-Accept";
const MAX_BASELINE_BYTES: u64 = 16 << 20;

pub enum Against<'a> {
    Baselines { folder: &'a Path, is_to_save: bool },
    Commit(&'a Repository, Commit),
}

pub struct Check<'a> {
    pub against: Against<'a>,
    pub config: &'a Config,
    pub config_path: &'a Path,
    pub cases: Vec<&'a Case>,
    /// This job also tries the base's cases that are gone.
    pub is_first_job: bool,
    pub accepted: Vec<String>,
    pub settings: Settings,
    pub commit: Option<Commit>,
    pub out: &'a Path,
}

/// What came of one trial.
pub struct Tried {
    pub name: String,
    /// The change's, if it ran.
    pub measurement: Option<Measurement>,
    pub assessment: Assessment,
    /// Only the base has the case.
    pub is_dropped: bool,
}

impl Check<'_> {
    /// Every case gets one run a side. Those whose figures differ and can vary then get more.
    pub fn run(&mut self, observer: Shown) -> Result<Vec<Tried>, Error> {
        let mut all = self.round(&|_| true, 1, observer)?;
        let unsure = all.iter().filter(|it| it.1 && it.0.assessment.is_unmeasured());
        let unsure = Vec::from_iter(unsure.map(|it| it.0.name.clone()));
        if !unsure.is_empty() {
            observer.note(&format!(
                "the figures of {} can vary, so their spread is measured",
                unsure.join(", ")
            ));
            for again in self.round(&|it| unsure.contains(&it.case.name), SCHEDULES, observer)? {
                let index = all.iter().position(|it| it.0.name == again.0.name);
                all[index.expect("it was in the first round")] = again;
            }
        }
        let mut all = Vec::from_iter(all.into_iter().map(|it| it.0));
        for Tried { name, measurement, assessment, is_dropped } in &mut all {
            // A run that failed would show as a gain.
            let Some(run) = measurement.as_ref().filter(|_| !assessment.judgements.is_empty())
            else {
                continue;
            };
            if let (Against::Baselines { folder, is_to_save: true }, None) =
                (&self.against, assessment.verdict())
            {
                let saved = save_baseline(run, assessment, &baseline_path(folder, name));
                assessment.findings.extend(saved.err().map(Finding::Failed));
            }
            if !*is_dropped {
                remember(name, run, None, observer);
            }
        }
        Ok(all)
    }

    /// Each trial that `is_wanted`, with whether its number of runs is open.
    fn round(
        &mut self,
        is_wanted: &dyn Fn(&Trial) -> bool,
        runs: u32,
        observer: Shown,
    ) -> Result<Vec<(Tried, bool)>, Error> {
        let mut bench = Bench {
            settings: self.settings,
            workspace: None,
            commit: self.commit.clone(),
            is_past: false,
        };
        let (trials, bases, news) = match self.against {
            Against::Baselines { folder, is_to_save } => {
                let trials = self
                    .cases
                    .iter()
                    .map(|it| Trial::new(it, None, self.accepted.contains(&it.name)));
                let trials = Vec::from_iter(trials.filter(is_wanted));
                let read =
                    |it: &Trial| read_baseline(&baseline_path(folder, &it.case.name), is_to_save);
                let bases = Vec::from_iter(trials.iter().map(read));
                let tasks = self.tasks_beside(&trials, &bases, runs);
                let tasks =
                    tasks.zip(&bases).map(|(task, base)| base.is_ok().then_some(task)).collect();
                let news = measure_some(&bench, tasks, observer)?;
                (trials, bases, news)
            }
            Against::Commit(repository, ref base) => {
                let outputs = [self.out, Store::default().root()]
                    .map(|it| path::absolute(it).unwrap_or_default());
                let change = Source::of_work_tree(&repository.root, &outputs)?;
                self.commit.iter_mut().for_each(|commit| commit.dirty |= change.has_new_code());
                let mut workspace = Workspace::open(repository, &self.cases)?;
                let may_keep = self.settings.uses_cache
                    && self.cases.iter().all(|it| it.flags.sampling.is_deterministic());
                workspace.plan([Source::of_commit(&base.id), change], &self.cases, may_keep)?;

                workspace.turn_to(0)?;
                let (mut trials, config_error) = self.trials(repository, &workspace)?;
                trials.retain(is_wanted);
                let tasks =
                    trials.iter().map(|it| Some(self.task(it.base.as_ref()?, "@base", runs)));
                let past = Bench {
                    workspace: Some(&workspace),
                    commit: Some(base.clone()),
                    is_past: true,
                    ..bench
                };
                let bases = measure_some(&past, tasks.collect(), observer)?;
                let refusal = || {
                    config_error.clone().map(|reason| {
                        Err(InputError::Config { path: self.config_path.into(), reason }.into())
                    })
                };
                let bases =
                    Vec::from_iter(bases.into_iter().map(|it| it.or_else(refusal).transpose()));

                workspace.turn_to(1)?;
                (bench.workspace, bench.commit) = (Some(&workspace), self.commit.clone());
                let tasks = self.tasks_beside(&trials, &bases, runs).map(Some);
                let news = measure_some(&bench, tasks.collect(), observer)?;
                if bases.iter().all(Result::is_ok) && news.iter().flatten().all(Result::is_ok) {
                    workspace.keep();
                }
                (trials, bases, news)
            }
        };
        let sides = trials.iter().zip(bases.into_iter().zip(news));
        Ok(sides.map(|(trial, (base, new))| self.assess(trial, base, new)).collect())
    }

    /// The trials, and why the base's config was refused, if it was. The base must be in the workspace.
    fn trials(
        &self,
        repository: &Repository,
        workspace: &Workspace,
    ) -> Result<(Vec<Trial>, Option<String>), Error> {
        let each = |has_base: bool, standing| {
            let trial = |&it: &&Case| {
                Trial::new(it, has_base.then(|| it.clone()), self.accepted.contains(&it.name))
            };
            Vec::from_iter(self.cases.iter().map(|it| Trial { standing, ..trial(it) }))
        };
        let file = workspace.copy_of(self.config_path).filter(|file| file.exists());
        Ok(match file.map(|file| Config::read_for_gate(&file)) {
            Some(Ok(earlier)) => (
                trials([&earlier, self.config], &self.cases, &self.accepted, self.is_first_job)?,
                None,
            ),
            Some(Err(Error::Input(InputError::Config { reason, .. }))) => {
                (each(false, Standing::Established), Some(reason))
            }
            Some(Err(error)) => return Err(error),
            None if repository.tracks(self.config_path) => {
                match workspace.moved_file(self.config_path)? {
                    Some(path) => {
                        let reason = format!(
                            "the base has it at {}, and its gate cannot follow the move",
                            path.display()
                        );
                        (each(false, Standing::Established), Some(reason))
                    }
                    None => (each(true, Standing::Proposed), None),
                }
            }
            None => (each(true, Standing::Established), None),
        })
    }

    /// The change runs as often as its base did, so that like is compared with like.
    fn tasks_beside<'a>(
        &self,
        trials: &'a [Trial],
        bases: &[Result<Option<Measurement>, Error>],
        runs: u32,
    ) -> impl Iterator<Item = Task<'a>> {
        trials.iter().zip(bases).map(move |(trial, base)| {
            let stored = base.iter().flatten().map(Measurement::schedules);
            self.task(&trial.case, "", stored.fold(runs, u32::max))
        })
    }

    fn task<'a>(&self, case: &'a Case, suffix: &str, runs: u32) -> Task<'a> {
        Task { case, out: self.out.join(format!("{}{suffix}", case.name)), runs }
    }

    fn assess(
        &self,
        trial: &Trial,
        base: Result<Option<Measurement>, Error>,
        new: Option<Result<Measurement, Error>>,
    ) -> (Tried, bool) {
        let (measurement, assessment) = match (new, &self.against) {
            (Some(Ok(new)), against) => {
                let assessment = match against {
                    Against::Baselines { .. } => {
                        of_baseline(&trial.case, base.ok().flatten(), &new)
                    }
                    Against::Commit(..) => of_commit(trial, base, &new),
                };
                (Some(new), assessment)
            }
            (new, _) => (
                None,
                Finding::Failed(new.and_then(Result::err).or(base.err()).expect("one side failed"))
                    .into(),
            ),
        };
        let mut assessment = Assessment { is_accepted: trial.is_accepted, ..assessment };
        let is_dropped = trial.standing == Standing::Dropped;
        let wrap = |it: Finding| match is_dropped && it.class().is_some() {
            true => Finding::OfDropped(it.into()),
            false => it,
        };
        assessment.findings = assessment.findings.into_iter().map(wrap).collect();
        assessment.judgements.iter_mut().for_each(|it| it.held.is_dropped |= is_dropped);
        let tried = Tried { name: trial.case.name.clone(), measurement, assessment, is_dropped };
        (tried, self.settings.leaves_runs_open(&trial.case))
    }
}

/// A run that is to be saved has no base, and its `min` and `max` are left to the next check.
fn of_baseline(case: &Case, base: Option<Measurement>, new: &Measurement) -> Assessment {
    let assessment = Assessment::new(base.as_ref(), new, Terms::Baseline(&case.limits));
    if base.is_some() { assessment } else { assessment.without_rulings() }
}

fn of_commit(
    trial: &Trial,
    base: Result<Option<Measurement>, Error>,
    new: &Measurement,
) -> Assessment {
    let terms = Terms::Commit(&trial.case.limits, trial.earlier_limits.as_deref());
    let obstacle = match base {
        Ok(Some(base)) => {
            let mut assessment = Assessment::new(Some(&base), new, terms);
            match assessment.findings.iter().position(Finding::rules_out_base) {
                Some(index) if trial.standing == Standing::Proposed => {
                    Some(assessment.findings.remove(index))
                }
                _ => return assessment,
            }
        }
        Ok(None) => None,
        Err(error) => Some(Finding::Failed(error).of_base()),
    };
    let mut alone = Assessment::new(None, new, terms);
    alone.findings.retain(|finding| !matches!(finding, Finding::Unmeasured(_)));
    alone.findings.push(match obstacle {
        Some(finding) if trial.standing != Standing::Proposed || finding.is_of_shared_files() => {
            finding
        }
        obstacle => Finding::NewCase(obstacle.map(Box::new)),
    });
    alone
}

/// Gives an outcome for each task that there is.
fn measure_some(
    bench: &Bench,
    tasks: Vec<Option<Task>>,
    observer: Shown,
) -> Result<Vec<Option<Result<Measurement, Error>>>, Error> {
    let present = Vec::from_iter(tasks.iter().map(Option::is_some));
    let mut outcomes =
        bench.measure(&Vec::from_iter(tasks.into_iter().flatten()), observer)?.into_iter();
    Ok(present.into_iter().map(|it| it.then(|| outcomes.next()).flatten()).collect())
}

fn baseline_path(folder: &Path, case: &str) -> PathBuf {
    folder.join(format!("{case}.toml"))
}

/// A baseline that is about to be saved gives `None`, and must not replace any other kind of file.
fn read_baseline(path: &Path, is_to_save: bool) -> Result<Option<Measurement>, Error> {
    let is_ours = |text: String| is_baseline(&text) || text.trim().is_empty();
    match (is_to_save, path.exists()) {
        (false, true) => Ok(Some(Measurement::read_baseline(path)?)),
        (false, false) => Err(InputError::NoBaseline(path.into()).into()),
        (true, true) if !is_ours(read_text(path, MAX_BASELINE_BYTES)?) => {
            Err(InputError::NotBaseline(path.into()).into())
        }
        (true, _) => Ok(None),
    }
}

fn save_baseline(run: &Measurement, assessment: &Assessment, path: &Path) -> Result<(), Error> {
    let limited = Vec::from_iter(assessment.judgements.iter().map(|it| it.held.key.clone()));
    let text =
        run.to_baseline(Some(&limited)).expect("a run has a method and figures that TOML can hold");
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).map_err(Error::file("create", folder))?;
    Ok(write_atomically(path, text)?)
}
