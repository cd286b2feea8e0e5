//! Builds and measures the commits that `bisect` tries, and assesses each against the good commit.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use qperf_analyzer::internal::compare::Measurement;

use super::assessment::Assessment;
use super::finding::Finding;
use super::limits::Terms;
use super::runner::{Progress, Runner, SCHEDULES, Settings, Task, check_interrupt, more_runs};
use crate::error::Error;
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
    /// The good commit must be tried first. A commit that fails gets a finding, so an error means
    /// Ctrl-C, or that the commit could not be checked out.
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
        let assess = |case: &&Case| match self.measure(id, case, progress) {
            Ok(()) => self.assess(id, case).expect("just measured"),
            Err(error) => Finding::Failed(error).into(),
        };
        let assessments = cases.iter().map(assess).collect();
        check_interrupt(progress)?;
        Ok(assessments)
    }

    /// Assesses a commit against the good commit. Gives `None` unless it has been measured.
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
        let (built, key) = (case.with_guest_of(guest)?, (id.to_owned(), case.name.clone()));
        // A single run could blame a commit that only shifts timer interrupts. So a commit runs under
        // several timings, or *schedules*, unless the good commit's figures were the same in all.
        let is_steady = self.measurement(&self.good, case).is_some_and(Measurement::is_steady);
        let mut wanted = Some(if is_steady { 1 } else { SCHEDULES[0] });
        while let Some(runs) = wanted {
            let earlier = self.measured.remove(&key);
            let task =
                Task { case: &built, out: self.run.clone(), runs, earlier: earlier.as_ref() };
            let measurement =
                Runner::of_past(self.settings, &self.workspace, id).measure(&task, progress)?;
            let (runs, varies) = (measurement.schedules(), !measurement.is_steady());
            self.measured.insert(key.clone(), measurement);
            // The good commit is not built again, so it gets all the runs that any other may need.
            let is_unsure = id == self.good && varies
                || self.assess(id, case).is_some_and(|it| it.needs_runs());
            wanted =
                more_runs(runs).filter(|_| is_unsure && self.settings.schedules_of(case).is_none());
        }
        Ok(())
    }
}
