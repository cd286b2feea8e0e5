//! Builds and measures the commits that `bisect` tries, and assesses each against the good commit.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use qperf_analyzer::internal::compare::Measurement;

use super::assessment::Assessment;
use super::finding::Finding;
use super::limits::Terms;
use super::runner::{Progress, Runner, SCHEDULES, Settings, Task};
use crate::error::{Error, InputError};
use crate::job::Case;
use crate::sides::{Source, Workspace};

pub struct Bisector<'a> {
    pub workspace: Workspace<'a>,
    pub config_path: &'a Path,
    pub settings: Settings,
    /// Each commit is built on top of the previous commit's build.
    pub is_incremental: bool,
    /// The run folder, which all commits share.
    pub run: PathBuf,
    /// The id of the good commit.
    pub good: String,
    /// The key is a commit's id and a case's name.
    pub measured: BTreeMap<(String, String), Measurement>,
    pub builds: usize,
}

impl Bisector<'_> {
    /// The good commit must be tried first. A commit that fails gets a finding, so only Ctrl-C or a
    /// fault of git gives an error.
    pub fn try_commit(
        &mut self,
        id: &str,
        cases: &[&Case],
        progress: Progress,
    ) -> Result<Vec<Assessment>, Error> {
        if !self.is_incremental || self.builds == 0 {
            self.workspace.clear()?;
        }
        self.builds += 1;
        self.workspace.enter(&Source::of_commit(id))?;
        let assessments = Vec::from_iter(cases.iter().map(|case| {
            let measured = self.measure(id, case, progress);
            measured.map_or_else(
                |it| Finding::Failed(it).into(),
                |()| self.assess(id, case).expect("just measured"),
            )
        }));
        if progress.is_interrupted() {
            Err(InputError::Interrupted.into())
        } else {
            Ok(assessments)
        }
    }

    /// Gives `None` unless the commit has been measured.
    pub fn assess(&self, id: &str, case: &Case) -> Option<Assessment> {
        let base = if id == self.good { None } else { self.measurement(&self.good, case) };
        Some(Assessment::new(base, self.measurement(id, case)?, Terms::Commit(&case.limits, None)))
    }

    pub fn measurement(&self, id: &str, case: &Case) -> Option<&Measurement> {
        self.measured.get(&(id.into(), case.name.clone()))
    }

    fn measure(&mut self, id: &str, case: &Case, progress: Progress) -> Result<(), Error> {
        let config = self.workspace.read_config(self.config_path)?;
        let guest = config.as_ref().and_then(|it| it.counterpart(case)).unwrap_or(case);
        // With one schedule, a commit that only shifts the timer's ticks could be blamed. A guest
        // whose figures no schedule moves needs only one.
        let is_steady = self.measurement(&self.good, case).is_some_and(Measurement::is_steady);
        let runs = if is_steady { 1 } else { SCHEDULES };
        let task = Task { case: &case.with_guest_of(guest)?, out: self.run.clone(), runs };
        let runner = Runner::of_past(self.settings, &self.workspace, id);
        let measurement = runner.measure(&task, progress)?;
        self.measured.insert((id.into(), case.name.clone()), measurement);
        Ok(())
    }
}
