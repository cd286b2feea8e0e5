//! Saves a run as the baseline of a case.

use std::fs;
use std::path::Path;

use qperf_analyzer::internal::compare::{Snapshot, is_baseline};
use qperf_analyzer::internal::text::{read_text, write_atomically};

use super::judgement::{Target, in_terms_of, timed_name};
use crate::error::{Error, InputError};
use crate::job::Limit;

const MAX_BYTES: u64 = 16 << 20;

/// Fails if the file is there and is something else than a baseline.
pub fn ensure_replaceable(path: &Path) -> Result<(), Error> {
    let is_ours = |text: String| is_baseline(&text) || text.trim().is_empty();
    match !path.exists() || is_ours(read_text(path, MAX_BYTES)?) {
        true => Ok(()),
        false => Err(InputError::NotBaseline(path.into()).into()),
    }
}

/// Keeps each function and figure that a limit names, however small, and fails if the run lacks one.
pub fn save_baseline(run: &Snapshot, limits: &[Limit], path: &Path) -> Result<(), Error> {
    let limits = Vec::from_iter(limits.iter().map(|limit| in_terms_of(run, limit)));
    let (mut budgeted, mut timed) = (Vec::new(), Vec::new());
    for limit in &limits {
        budgeted.push(Target::find(limit, run, run.event(limit.event.as_deref())?, "run")?);
        timed.extend(timed_name(limit, run, "run")?);
    }
    let text = run.with_timed_only(&timed).to_baseline(|event, phase, function| {
        budgeted.contains(&Target { event, phase, function: Some(function) })
    });
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).map_err(Error::file("create", folder))?;
    Ok(write_atomically(path, text.expect("a run has a method and figures that TOML can hold"))?)
}
