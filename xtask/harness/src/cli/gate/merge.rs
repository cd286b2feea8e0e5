//! `check --merge`: one verdict from the results of several jobs.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Error, InputError};
use crate::gate::{CaseResult, RESULTS_FILE, Results, Verdict};
use crate::job::Case;

/// The results that were written under a folder, each with its path.
pub struct Parts(PathBuf, Vec<(PathBuf, Results)>);

impl Parts {
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let read = |path: PathBuf| Results::read(&path).map(|results| (path, results));
        let parts = files_under(folder).into_iter().map(read);
        let mut parts = parts.collect::<Result<Vec<_>, _>>()?;
        parts.retain(|(_, part)| !part.merged);
        Ok(Self(folder.into(), parts))
    }

    /// Each of `cases` that no job judged is an error, as its job may have died.
    pub fn join(self, cases: &[&Case], results: &mut Results) -> Result<(), Error> {
        let Self(folder, parts) = self;
        for (index, (path, part)) in parts.into_iter().enumerate() {
            if index == 0 {
                results.commit.clone_from(&part.commit);
            }
            let id = |results: &Results| results.commit.as_ref().map(|commit| commit.id.clone());
            let bases = results.base.iter().zip(&part.base);
            if id(results) != id(&part) || bases.into_iter().any(|(one, other)| one != other) {
                let reason = "it is of another commit or base than the results before it".into();
                return Err(InputError::UnusableResults { path, reason }.into());
            }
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
        results.cases.sort_by_key(|case| (case.verdict, place(&case.name)));
        Ok(())
    }
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(files_under(&entry.path()));
        } else if entry.file_name() == RESULTS_FILE {
            found.push(entry.path());
        }
    }
    found.sort();
    found
}
