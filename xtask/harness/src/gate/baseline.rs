//! Saves a run as the baseline of a case.

use std::fs;
use std::path::Path;

use qperf_analyzer::internal::compare::Snapshot;
use qperf_analyzer::internal::text::write_atomically;

use super::judgement::Target;
use crate::error::Error;
use crate::job::Limit;

/// Keeps each function that a limit names, however small, and fails if the run lacks one.
pub fn save_baseline(run: &Snapshot, limits: &[Limit], path: &Path) -> Result<(), Error> {
    let mut budgeted = Vec::new();
    for limit in limits {
        budgeted.push(Target::find(limit, run, run.event(limit.event.as_deref())?, "run")?);
    }
    let text = run.to_baseline(|event, phase, function| {
        budgeted.contains(&Target { event, phase, function: Some(function) })
    });
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).map_err(Error::file("create", folder))?;
    Ok(write_atomically(path, text.expect("a run has a method and figures that TOML can hold"))?)
}
