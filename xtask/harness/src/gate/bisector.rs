//! Measures the commits that a bisection asks for, and assesses each against the good one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use qperf_analyzer::internal::compare::Measurement;
use qperf_analyzer::internal::run::Commit;

use super::assessment::{Assessment, Terms};
use super::bench::{Bench, SCHEDULES, Settings, Shown, Task};
use super::finding::Finding;
use crate::error::Error;
use crate::job::{Case, Config};
use crate::sides::{Source, Workspace};

pub struct Bisector<'a> {
    pub workspace: Workspace<'a>,
    pub config_path: &'a Path,
    pub settings: Settings,
    /// Each commit is built on top of the last one's build.
    pub is_incremental: bool,
    /// Holds the run of the last commit that was built.
    pub run: PathBuf,
    pub good: String,
    /// By commit and case.
    pub measured: BTreeMap<(String, String), Measurement>,
    pub builds: usize,
}

impl Bisector<'_> {
    /// The good commit must come first. Only Ctrl-C or a fault of git ends the search.
    pub fn assess(
        &mut self,
        id: &str,
        cases: &[&Case],
        observer: Shown,
    ) -> Result<Vec<Assessment>, Error> {
        if !self.is_incremental || self.builds == 0 {
            self.workspace.clear()?;
        }
        self.builds += 1;
        self.workspace.enter(&Source::of_commit(id))?;
        let file = self.workspace.copy_of(self.config_path).filter(|file| file.exists());
        let config = match file.map(|file| Config::read_for_gate(&file)).transpose() {
            Ok(config) => config,
            Err(error) => {
                let refusal =
                    || Error::Verdict { class: error.class(), message: error.to_string() };
                return Ok(cases.iter().map(|_| Finding::Failed(refusal()).into()).collect());
            }
        };
        let own = |&case: &&Case| {
            case.with_guest_of(config.as_ref().and_then(|it| it.counterpart(case)).unwrap_or(case))
        };
        let own = cases.iter().map(own).collect::<Result<Vec<_>, _>>()?;
        // With one schedule, a commit that only shifts the timer's ticks can seem to be the first bad
        // one. A guest that no schedule moves needs no more.
        let runs = |case: &Case| match self.measurement(&self.good, case) {
            Some(good) if good.is_steady() => 1,
            _ => SCHEDULES,
        };
        let tasks = Vec::from_iter(own.iter().map(|case| Task {
            case,
            out: self.run.clone(),
            runs: runs(case),
        }));
        let commit = Some(Commit { id: id.into(), dirty: false });
        let bench = Bench {
            settings: self.settings,
            workspace: Some(&self.workspace),
            commit,
            is_past: true,
        };
        let outcomes = bench.measure(&tasks, observer);
        let assess = |(case, outcome): (&&Case, _)| match outcome {
            Err(error) => Finding::Failed(error).into(),
            Ok(measurement) => {
                self.measured.insert((id.into(), case.name.clone()), measurement);
                self.between(&self.good, id, case).expect("it was just measured")
            }
        };
        Ok(cases.iter().zip(outcomes?).map(assess).collect())
    }

    /// `None` unless the later commit has been measured.
    pub fn between(&self, earlier: &str, later: &str, case: &Case) -> Option<Assessment> {
        let base = self.measurement(earlier, case).filter(|_| earlier != later);
        Some(Assessment::new(
            base,
            self.measurement(later, case)?,
            Terms::Commit(&case.limits, None),
        ))
    }

    pub fn measurement(&self, id: &str, case: &Case) -> Option<&Measurement> {
        self.measured.get(&(id.into(), case.name.clone()))
    }
}
