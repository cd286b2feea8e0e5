//! `check --merge`: one verdict from the results of several jobs.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::ci_files::RESULTS_FILE;
use super::results::{CaseResult, Results, Verdict};
use crate::error::{Error, InputError};
use crate::job::Case;

/// The results that were written under a folder, each with its path.
pub struct Parts(PathBuf, Vec<(PathBuf, Results)>);

impl Parts {
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let read = |path: PathBuf| Results::read(&path).map(|results| (path, results));
        let files = WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
        let parts =
            files.filter(|it| it.file_name() == RESULTS_FILE).map(|it| read(it.into_path()));
        let mut parts = parts.collect::<Result<Vec<_>, _>>()?;
        parts.retain(|(_, part)| !part.merged);
        Ok(Self(folder.into(), parts))
    }

    /// Each of `cases` that no job judged is an error, as its job may have died.
    pub fn join(self, cases: &[&Case], results: &mut Results) -> Result<(), Error> {
        let Self(folder, parts) = self;
        let has_edits = results.commit.as_ref().is_some_and(|commit| commit.dirty);
        for (path, part) in parts {
            // Outside a repository, the first part says what the commit is.
            let commit = results.commit.as_ref().or(part.commit.as_ref());
            let is_current = match (commit, &part.commit) {
                (Some(wanted), Some(found)) => wanted.id == found.id && (found.dirty || !has_edits),
                (wanted, _) => wanted.is_none(),
            };
            let has_same_base =
                results.base.iter().zip(&part.base).all(|(one, other)| one == other);
            if !is_current || !has_same_base {
                let reason = "it is of another commit than the one that is checked out, or of another base than the other results".into();
                return Err(InputError::UnusableResults { path, reason }.into());
            }
            results.commit = part.commit;
            results.base = results.base.take().or(part.base);
            results.cases.extend(part.cases.into_iter().filter(|it| it.verdict != Verdict::Saved));
            for warning in part.warnings {
                if !results.warnings.contains(&warning) {
                    results.warnings.push(warning);
                }
            }
        }
        for Case { name, .. } in cases {
            if results.cases.iter().all(|result| result.name != *name) {
                results
                    .cases
                    .push(CaseResult::failed(name, &InputError::NoResult(folder.clone()).into()));
            }
        }
        let place = |name: &str| cases.iter().position(|case| case.name == name);
        results.cases.sort_by_key(|case| (case.verdict, case.words(), place(&case.name)));
        Ok(())
    }
}
