//! The folder of a check's results, which never shows an earlier verdict as this one.

use std::fs::File;
use std::io::Write;
use std::path::{self, Path, PathBuf};

use qperf_analyzer::internal::compare::DIFF_NAMES;

use crate::error::Error;
use crate::gate::{CI_FILES, Results, summary};
use crate::store::RunFolder;

pub struct Outbox(RunFolder);

impl Outbox {
    /// Locks the folder, and removes the last check's summaries.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let mut folder = RunFolder::lock(path)?;
        folder.remove(|name| CI_FILES.iter().any(|&(file, _)| file == name))?;
        Ok(Self(folder))
    }

    pub fn publish(&mut self, results: &Results, step_summary: Option<&Path>) -> Result<(), Error> {
        for (name, writer) in CI_FILES {
            self.0.write(name, writer(results).as_bytes())?;
        }
        let Some(path) = step_summary else { return Ok(()) };
        let file = File::options().create(true).append(true).open(path);
        file.and_then(|mut file| file.write_all(summary(results).as_bytes()))
            .map_err(Error::file("write", path))
    }
}

/// The file that GitHub shows on a job's page.
pub fn step_summary() -> Option<PathBuf> {
    path::absolute(std::env::var_os("GITHUB_STEP_SUMMARY")?).ok()
}

/// A case that fails before it runs would otherwise keep its last diff.
pub fn remove_diff(run: &Path) -> Result<(), Error> {
    match run.join(DIFF_NAMES[0]).exists() {
        true => RunFolder::lock(run)?.remove(|name| DIFF_NAMES.contains(&name)),
        false => Ok(()),
    }
}
