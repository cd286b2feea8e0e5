//! `check --merge`: joins the `results.json` files of CI jobs that each ran a `--shard` of the cases.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use walkdir::WalkDir;

use super::ci_files::RESULTS_FILE;
use super::results::{CaseResult, RESULTS_FORMAT, Results, Verdict};
use crate::error::{Error, InputError};
use crate::job::Case;

/// The results of each job that wrote under `folder`, with their paths.
pub fn read_job_results(folder: &Path) -> Result<Vec<(PathBuf, Results)>, Error> {
    let files = WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    let read = |path: PathBuf| RESULTS_FORMAT.read_json(&path).map(|results| (path, results));
    let jobs = files.filter(|it| it.file_name() == RESULTS_FILE).map(|it| read(it.into_path()));
    Ok(jobs.collect::<Result<_, _>>()?)
}

/// Adds the `jobs` from `folder` to `results`. Each of `cases` that no job judged is an error, as
/// its job may have died.
pub fn merge(
    jobs: Vec<(PathBuf, Results)>,
    folder: &Path,
    cases: &[&Case],
    results: &mut Results,
) -> Result<(), Error> {
    let has_edits = results.commit.as_ref().is_some_and(|commit| commit.dirty);
    for (path, job) in jobs.into_iter().filter(|(_, job)| !job.merged) {
        // Outside a repository no commit is checked out, so later jobs must match the first job.
        let is_current = results.commit.as_ref().is_none_or(|wanted| {
            job.commit.as_ref().is_some_and(|it| it.id == wanted.id && (it.dirty || !has_edits))
        });
        if !is_current || results.base.iter().zip(&job.base).any(|(one, other)| one != other) {
            let reason = "it was measured at another commit than the one that is checked out, or \
                          against a different base than the other results";
            return Err(InputError::UnusableResults { path, reason: reason.into() }.into());
        }
        results.commit = job.commit;
        results.base = results.base.take().or(job.base);
        results.cases.extend(job.cases.into_iter().filter(|it| it.verdict != Verdict::Saved));
        results.warnings = results.warnings.drain(..).chain(job.warnings).unique().collect();
    }
    for Case { name, .. } in cases {
        if results.cases.iter().all(|result| result.name != *name) {
            let error = InputError::NoResult(folder.into()).into();
            results.cases.push(CaseResult::failed(name, &error));
        }
    }
    // The worst verdicts come first, and cases with the same verdict keep the order of the config.
    let place = |name: &str| cases.iter().position(|case| case.name == name);
    results.cases.sort_by_key(|case| (case.verdict, case.verdict_text(), place(&case.name)));
    Ok(())
}
