//! The folder of baselines. A baseline is the file `CASE.toml` with a case's saved figures.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use qperf_analyzer::internal::compare::{BASELINE_FORMAT, Key, Measurement, is_baseline};
use qperf_analyzer::internal::text::read_text;

use crate::error::{Error, InputError};
use crate::job::Config;
use crate::store::children;

fn path(folder: &Path, case: &str) -> PathBuf {
    folder.join(format!("{case}.toml"))
}

/// Reads a case's baseline. If a new one `is_to_save`, this gives `None`, and only checks that saving
/// will not overwrite a file that is no baseline.
pub fn read(folder: &Path, case: &str, is_to_save: bool) -> Result<Option<Measurement>, Error> {
    let path = &path(folder, case);
    let is_replaceable = |text: String| is_baseline(&text) || text.trim().is_empty();
    match (is_to_save, path.exists()) {
        (false, true) => Ok(Some(Measurement::read_baseline(path)?)),
        (false, false) => Err(InputError::NoBaseline(path.into()).into()),
        (true, true) if !is_replaceable(read_text(path, BASELINE_FORMAT.max_bytes)?) => {
            Err(InputError::NotBaseline(path.into()).into())
        }
        (true, _) => Ok(None),
    }
}

/// Writes a case's baseline. Small figures are omitted, except those in `limited`.
pub fn save(folder: &Path, case: &str, run: &Measurement, limited: &[Key]) -> Result<(), Error> {
    let text = run.to_baseline(Some(limited)).expect("a run was measured, not a folded file");
    fs::create_dir_all(folder).map_err(Error::file("create", folder))?;
    Ok(BASELINE_FORMAT.write(&path(folder, case), &text, "divide its benchmarks among cases")?)
}

/// The baselines in the folder that belong to no case of the config, keyed by case name.
pub fn without_case(folder: &Path, config: &Config) -> BTreeMap<String, PathBuf> {
    let orphan = |path: PathBuf| {
        let name = path.file_name()?.to_str()?.strip_suffix(".toml")?.to_owned();
        if config.case(&name).is_some() {
            return None;
        }
        is_baseline(&read_text(&path, BASELINE_FORMAT.max_bytes).ok()?).then_some((name, path))
    };
    children(folder).filter_map(orphan).collect()
}
