//! Measures each case of `qperf.toml`, and assesses it against its baseline or another commit.

use std::path::{self, Path};

use itertools::Itertools;
use qperf_analyzer::internal::compare::Measurement;
use qperf_analyzer::internal::run::Commit;

use super::assessment::Assessment;
use super::baselines;
use super::finding::Finding;
use super::runner::{Progress, Runner, SCHEDULES, Settings, Task, add_to_history, more_runs};
use super::trials::{Standing, Trial, trials};
use crate::error::{Error, InputError};
use crate::git::Repository;
use crate::job::{Case, Config};
use crate::sides::{Source, Workspace};
use crate::store::Store;

/// What the change is compared with. The two are the *sides* of the check.
pub enum Against<'a> {
    Baselines { folder: &'a Path, is_to_save: bool },
    Commit(Repository, Commit),
}

pub struct Check<'a> {
    pub against: &'a Against<'a>,
    pub config: &'a Config,
    pub config_path: &'a Path,
    /// The cases that this job runs.
    pub cases: Vec<&'a Case>,
    /// Of the CI jobs that share the cases, the first also checks the cases that the change deletes.
    pub is_first_job: bool,
    /// The cases that `Qperf-Accept` or `--accept` names.
    pub accepted: Vec<String>,
    pub settings: Settings,
    /// The commit that is checked out.
    pub commit: Option<Commit>,
    pub out: &'a Path,
}

#[derive(Default)]
pub struct CheckedCase {
    pub name: String,
    /// Whether the case is one of a matrix.
    pub is_in_matrix: bool,
    /// The change's measurement, unless its build or its run failed.
    pub measurement: Option<Measurement>,
    pub assessment: Assessment,
    /// Only the base has the case.
    is_dropped: bool,
    /// The measurement of the base commit.
    base: Option<Measurement>,
    /// How many runs a side should have, if that is more than it has had.
    wanted_runs: Option<u32>,
}

impl Check<'_> {
    /// Runs every case once on each side. A case whose figures differ, and can vary with timing, then
    /// runs under more and more *schedules*, or fixed timings, until its verdict is sure.
    pub fn run(&mut self, progress: Progress) -> Result<Vec<CheckedCase>, Error> {
        let mut all = self.round(&[], progress)?;
        loop {
            let unsure = Vec::from_iter(all.iter().filter(|it| it.wanted_runs.is_some()));
            if unsure.is_empty() {
                break;
            }
            for CheckedCase { name, wanted_runs, .. } in &unsure {
                let runs = wanted_runs.unwrap_or_default();
                progress.message(&format!(
                    "the figures of {name} can vary, so their spread is measured in {runs} runs"
                ));
            }
            let again = self.round(&unsure, progress)?;
            all.iter_mut().for_each(|checked| checked.wanted_runs = None);
            for again in again {
                let earlier = all.iter_mut().find(|it| it.name == again.name);
                *earlier.expect("only a case that ran runs again") = again;
            }
        }
        all.iter_mut().for_each(|checked| checked.store(self.against, progress));
        if self.is_first_job
            && let Against::Baselines { folder, is_to_save: false } = self.against
        {
            for (name, path) in baselines::without_case(folder, self.config) {
                let assessment = Finding::BaselineWithoutCase(path).into();
                all.push(CheckedCase { name, assessment, ..CheckedCase::default() });
            }
        }
        Ok(all)
    }

    /// Measures and assesses every case with one run a side, or if there are any in `again`, those
    /// with the runs that they want.
    fn round(
        &mut self,
        again: &[&CheckedCase],
        progress: Progress,
    ) -> Result<Vec<CheckedCase>, Error> {
        let is_wanted = |case: &Case| again.is_empty() || earlier(again, case).is_some();
        let (repository, base) = match self.against {
            Against::Commit(repository, base) => (repository, &base.id),
            Against::Baselines { folder, is_to_save } => {
                let trials = self.cases.iter().filter(|it| is_wanted(it)).map(|case| Trial {
                    base_figures: baselines::read(folder, &case.name, *is_to_save).transpose(),
                    ..Trial::new(case, None, &self.accepted)
                });
                return self.measure_change(trials.collect(), None, again, progress);
            }
        };
        let outputs =
            [self.out, Store::default().root()].map(|it| path::absolute(it).unwrap_or_default());
        let change = Source::of_work_tree(&repository.root, &outputs)?;
        self.commit.iter_mut().for_each(|commit| commit.dirty |= change.is_edited());
        let mut workspace = Workspace::open(repository, &self.cases)?;

        let plan =
            workspace.enter_base(Source::of_commit(base), change, self.settings.uses_cache)?;
        let mut trials = self.trials(repository, &workspace)?;
        trials.retain(|trial| is_wanted(&trial.case));
        let out = |case: &Case| self.out.join(format!("{}@base", case.name));
        let tasks = trials.iter().flat_map(|it| &it.base).map(|case| {
            let earlier = earlier(again, case);
            let runs = earlier.and_then(|it| it.wanted_runs).unwrap_or(1);
            Task { case, out: out(case), runs, earlier: earlier.and_then(|it| it.base.as_ref()) }
        });
        let runner = Runner::of_past(self.settings, &workspace, base);
        let mut bases = runner.measure_all(&Vec::from_iter(tasks), progress)?;
        for trial in &mut trials {
            trial.base_figures = trial.base_figures.take().or(bases.remove(&trial.case.name));
            trial.shared_dependency = workspace.dependency_with_edited_pin(&trial.case);
        }
        let is_base_sound = !trials.iter().any(Trial::has_failed_base);

        workspace.enter_change(&plan)?;
        let checked = self.measure_change(trials, Some(&workspace), again, progress)?;
        if is_base_sound && checked.iter().all(|it| it.measurement.is_some()) {
            workspace.allow_reuse(&plan);
        }
        Ok(checked)
    }

    /// Pairs the cases with those of the base's config. The base must be in the workspace.
    fn trials(&self, repository: &Repository, workspace: &Workspace) -> Result<Vec<Trial>, Error> {
        let Self { config, config_path, cases, accepted, .. } = self;
        let on_both_sides = |standing| {
            let trial =
                |&it: &&Case| Trial { standing, ..Trial::new(it, Some(it.clone()), accepted) };
            Ok(cases.iter().map(trial).collect())
        };
        let reason = match workspace.read_config(config_path) {
            Ok(Some(old)) => return trials([&old, config], cases, accepted, self.is_first_job),
            // A config that git does not track applies to both sides.
            Ok(None) if !repository.tracks(config_path) => {
                return on_both_sides(Standing::Established);
            }
            Ok(None) => match workspace.moved_file(config_path)? {
                Some(old) => {
                    format!("the base has it at {}, and qperf cannot follow a move", old.display())
                }
                None => return on_both_sides(Standing::Proposed),
            },
            Err(Error::Input(InputError::Config { reason, .. })) => reason,
            Err(error) => return Err(error),
        };
        let refused = |case: &&Case| {
            let error = InputError::Config { path: config_path.into(), reason: reason.clone() };
            Trial { base_figures: Some(Err(error.into())), ..Trial::new(case, None, accepted) }
        };
        Ok(cases.iter().map(refused).collect())
    }

    /// Builds and runs the change for each trial, and assesses it against the trial's base.
    fn measure_change(
        &self,
        trials: Vec<Trial>,
        workspace: Option<&Workspace>,
        again: &[&CheckedCase],
        progress: Progress,
    ) -> Result<Vec<CheckedCase>, Error> {
        // A base commit that fails can be accepted, but a case whose baseline is missing need not run.
        let runnable = trials.iter().filter(|it| workspace.is_some() || !it.has_failed_base());
        let tasks = runnable.map(|Trial { case, base_figures, .. }| {
            // The change runs as often as its baseline did, so that like is compared with like. A cached
            // base may have had many more runs than this check needs.
            let most = if workspace.is_some() { SCHEDULES[0] } else { u32::MAX };
            let (earlier, base_runs) = (
                earlier(again, case),
                base_figures.iter().flatten().map(|it| it.schedules().min(most)),
            );
            let runs = base_runs.fold(earlier.and_then(|it| it.wanted_runs).unwrap_or(1), u32::max);
            Task {
                case,
                out: self.out.join(&case.name),
                runs,
                earlier: earlier.and_then(|it| it.measurement.as_ref()),
            }
        });
        let (settings, commit) = (self.settings, self.commit.clone());
        let runner = Runner { settings, workspace, commit, is_past: false };
        let mut changes = runner.measure_all(&Vec::from_iter(tasks), progress)?;
        let check = |mut trial: Trial| {
            let (name, is_dropped) = (trial.case.name.clone(), trial.standing == Standing::Dropped);
            let new = changes.remove(&name).or_else(|| trial.base_figures.take());
            let (assessment, measurement) = match new.expect("the change ran, or the base failed") {
                Ok(new) if workspace.is_some() => (trial.against_commit(&new), Some(new)),
                Ok(new) => (trial.against_baseline(&new), Some(new)),
                Err(error) => (Finding::Failed(error).into(), None),
            };
            let assessment = trial.with_standing(assessment);
            let wanted_runs = measurement.as_ref().and_then(|new| {
                // No run can be added to a baseline later, so one that varies gets more than the fewest.
                let is_to_save =
                    matches!(self.against, Against::Baselines { is_to_save: true, .. });
                let is_thin = is_to_save && new.schedules() == SCHEDULES[0] && !new.is_steady();
                let is_free = settings.schedules_of(&trial.case).is_none();
                more_runs(new.schedules())
                    .filter(|_| is_free && (is_thin || assessment.needs_runs()))
            });
            let base = trial.base_figures.and_then(Result::ok);
            let is_in_matrix = trial.case.family.is_some();
            CheckedCase {
                name,
                is_in_matrix,
                measurement,
                assessment,
                is_dropped,
                base,
                wanted_runs,
            }
        };
        Ok(trials.into_iter().map(check).collect())
    }
}

fn earlier<'a>(checked: &[&'a CheckedCase], case: &Case) -> Option<&'a CheckedCase> {
    checked.iter().copied().find(|it| it.name == case.name)
}

impl CheckedCase {
    /// Adds the figures to the case's history, and saves them as its baseline if that was asked for.
    fn store(&mut self, against: &Against, progress: Progress) {
        let Self { name, measurement: Some(run), assessment, .. } = self else { return };
        let limited =
            assessment.judgements.iter().map(|it| it.limit.rule.key.clone()).collect_vec();
        // A run that was unfit to judge has no rulings, and its figures would show as a gain.
        if limited.is_empty() {
            return;
        }
        if let Against::Baselines { folder, is_to_save: true } = against
            && assessment.verdict().is_none()
            && let Err(error) = baselines::save(folder, name, run, &limited)
        {
            assessment.findings.push(Finding::Failed(error));
        }
        if !self.is_dropped {
            add_to_history(name, run, None, progress);
        }
    }
}
