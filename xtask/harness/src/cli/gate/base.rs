//! What each case of a check is compared with.

use std::path::{Path, PathBuf};

use qperf_analyzer::internal::compare::Snapshot;
use qperf_analyzer::internal::run::Commit;

use super::past::{Earlier, Past, Wanted, unmeasured};
use crate::cli::terminal::Terminal;
use crate::error::{Error, InputError};
use crate::gate::{Results, ensure_replaceable};
use crate::job::{Case, Config};
use crate::supervise::Observer;

pub enum Base {
    /// The run is to be saved here, and not judged.
    ToSave(PathBuf),
    Saved(Snapshot),
    Built {
        earlier: Earlier,
        /// The commit had no config, so it may not be able to run the case as today's does.
        is_on_trial: bool,
    },
    /// Why the commit does not have the case.
    Missing(String),
}

impl Base {
    pub fn in_file(path: PathBuf, is_to_save: bool) -> Result<Self, Error> {
        match is_to_save {
            true => ensure_replaceable(&path).map(|()| Self::ToSave(path)),
            false if path.exists() => Ok(Self::Saved(Snapshot::read_baseline(&path)?)),
            false => Err(InputError::NoBaseline(path).into()),
        }
    }

    /// Gives a base for each of `cases`. The runs go beside those of today's cases, in `out`.
    pub fn at_commit(
        past: &mut Past,
        commit: &Commit,
        cases: &[&Case],
        schedules: Option<u32>,
        out: &Path,
        terminal: &mut Terminal,
    ) -> Result<Vec<Result<Self, Error>>, Error> {
        let config = past.config_at(commit);
        let is_on_trial = config.is_none() && past.config_name.is_some();
        let wanted = |case| {
            let earlier = config.as_ref().map(|config| config.counterpart(case));
            let out = out.join(format!("{}@base", case.name));
            earlier.is_none_or(|it| it.is_some()).then(|| Wanted {
                case,
                earlier: earlier.flatten(),
                schedules,
                out,
            })
        };
        let known = Vec::from_iter(cases.iter().copied().filter_map(wanted));
        let mut outcomes = past.measure(commit, &known, terminal)?.into_iter();
        if terminal.is_interrupted() {
            return Err(InputError::Interrupted.into());
        }
        let base = |&case| match wanted(case).and_then(|_| outcomes.next()) {
            None => Ok(Self::Missing(format!("{commit} does not have this case"))),
            Some(Ok(earlier)) => Ok(Self::Built { earlier, is_on_trial }),
            Some(Err(error)) if is_on_trial && !matches!(error, Error::Git(_)) => {
                Ok(Self::Missing(failed_trial(&error)))
            }
            Some(Err(error)) => Err(unmeasured(commit, error)),
        };
        Ok(cases.iter().map(base).collect())
    }
}

pub fn failed_trial(error: &Error) -> String {
    let error = error.to_string();
    let cause = error.lines().next().unwrap_or_default();
    format!("the base has no config, and cannot run this case as it is now ({cause})")
}

/// Resolves `--base`, and warns of what makes a pass mean less than it seems to.
pub fn choose(
    past: &Past,
    revision: &str,
    config: &Config,
    results: &mut Results,
) -> Result<Commit, Error> {
    let repository = past.repository;
    let commit = Commit { id: repository.resolve(revision)?, dirty: false };
    if !repository.is_ancestor(&commit.id, "HEAD") && !repository.is_shallow() {
        results.warnings.push(format!(
            "{revision} has commits that HEAD lacks, and their changes count against it in reverse; \
             --base {revision}... compares with the commit at which the two part"
        ));
    }
    for earlier in past.config_at(&commit).iter().flat_map(|config| &config.cases) {
        let name = &earlier.name;
        results.warnings.extend(match config.counterpart(earlier) {
            None => Some(format!("the base's case {name} is gone, and so is not gated")),
            Some(case) if case.limits != earlier.limits => {
                Some(format!("the limits of case {name} are not the base's; the new ones hold"))
            }
            Some(case) if case.options.comparison_flags() != earlier.options.comparison_flags() => {
                Some(format!("case {name} ignores or filters otherwise than the base; both sides are measured the new way"))
            }
            Some(_) => None,
        });
    }
    results.base = Some(commit.clone());
    Ok(commit)
}
