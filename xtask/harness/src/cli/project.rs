//! Started in a subfolder, qperf works in the folder of `qperf.toml`, as cargo does in that of its
//! manifest. A command that is complete where it was typed stays there.

use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

use super::terminal::note;
use crate::error::Error;
use crate::job::CONFIG_FILE;
use crate::store::Store;

/// The nearest folder above this one that has a config, unless this one has. The search ends at the
/// root of a git repository, and where git's own would.
pub fn project_above() -> Option<PathBuf> {
    let here = env::current_dir().ok()?;
    let ceilings = env::var_os("GIT_CEILING_DIRECTORIES").unwrap_or_default();
    let ceilings = Vec::from_iter(env::split_paths(&ceilings));
    let owner = |path: &Path| path.metadata().ok().map(|it| it.uid());
    for folder in here.ancestors().take_while(|it| *it == here || !ceilings.contains(&it.into())) {
        let config = folder.join(CONFIG_FILE);
        if config.exists() {
            // A config names commands to run, so a stranger's in a shared folder must not count.
            return (folder != here && owner(&config) == owner(&here)).then(|| folder.into());
        } else if folder.join(".git").exists() {
            break;
        }
    }
    None
}

/// Moves to that folder, if there is one. The paths that were `typed` keep their meaning.
pub fn enter_project<'a>(typed: impl IntoIterator<Item = &'a mut PathBuf>) -> Result<(), Error> {
    let Some(folder) = project_above() else { return Ok(()) };
    for path in typed {
        *path = path::absolute(&path).map_err(Error::file("find", &path.clone()))?;
    }
    env::set_current_dir(&folder).map_err(Error::file("enter", &folder))?;
    note(&format!("working in {}", folder.display()));
    Ok(())
}

/// For a command that works on the store.
pub fn enter_for_store() -> Result<(), Error> {
    if Store::default().root().exists() { Ok(()) } else { enter_project([]) }
}

/// For a command that names runs, each by its path or by its name in the store.
pub fn enter_for_runs<'a>(
    runs: Vec<&'a mut PathBuf>,
    paths: impl IntoIterator<Item = &'a mut PathBuf>,
) -> Result<(), Error> {
    let (here, stored): (Vec<_>, Vec<_>) = runs.into_iter().partition(|run| run.exists());
    match stored.is_empty() || Store::default().root().exists() {
        true => Ok(()),
        false => enter_project(here.into_iter().chain(paths)),
    }
}
