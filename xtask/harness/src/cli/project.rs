//! The project is the nearest folder, from the current one upwards, that has a `qperf.toml`. Started in
//! a subfolder, qperf moves there before it reads that file or `target/qperf`, as cargo works in the
//! folder of its manifest.

use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

use super::terminal::print_message;
use crate::error::{Error, UsageError};
use crate::job::{CONFIG_FILE, Layer};

/// Moves to the project's folder. The `paths` from the command line are first made absolute.
pub fn enter_project<'a>(paths: impl IntoIterator<Item = &'a mut PathBuf>) -> Result<(), Error> {
    enter_with_flags(&mut Layer::default(), paths)
}

/// Like `enter_project`, for a command that names runs. A run that is no existing path is a name in
/// `target/qperf`, and stays as it is.
pub fn enter_for_runs<'a>(
    runs: Vec<&'a mut PathBuf>,
    paths: impl IntoIterator<Item = &'a mut PathBuf>,
) -> Result<(), Error> {
    enter_project(runs.into_iter().filter(|run| run.exists()).chain(paths))
}

/// Like `enter_project`, for a command whose `flags` may hold more paths.
pub fn enter_with_flags<'a>(
    flags: &mut Layer,
    paths: impl IntoIterator<Item = &'a mut PathBuf>,
) -> Result<(), Error> {
    let Some(folder) = project_above() else { return Ok(()) };
    // In another folder, `make qemu` or a relative `-kernel` could silently boot another kernel.
    if flags.has("command") {
        return Err(UsageError::CommandInSubfolder(folder).into());
    }
    for path in paths {
        *path = absolute(path)?;
    }
    for path in flags.paths_mut() {
        *path = absolute(path.as_ref())?.into();
    }
    env::set_current_dir(&folder).map_err(Error::file("enter", &folder))?;
    print_message(&format!("working in {}", folder.display()));
    Ok(())
}

fn absolute(path: &Path) -> Result<PathBuf, Error> {
    path::absolute(path).map_err(Error::file("find", path))
}

/// The project's folder, unless that is the current one. The search ends at the root of a git
/// repository, and at `GIT_CEILING_DIRECTORIES`, as git's own search does.
fn project_above() -> Option<PathBuf> {
    let here = env::current_dir().ok()?;
    let ceilings = env::var_os("GIT_CEILING_DIRECTORIES").unwrap_or_default();
    let ceilings = Vec::from_iter(env::split_paths(&ceilings));
    let owner = |path: &Path| path.metadata().ok().map(|it| it.uid());
    for folder in here.ancestors().take_while(|it| *it == here || !ceilings.contains(&it.into())) {
        let config = folder.join(CONFIG_FILE);
        if config.exists() {
            // The file names commands to run, so another user's file in a shared folder is ignored.
            return (folder != here && owner(&config) == owner(&here)).then(|| folder.into());
        } else if folder.join(".git").exists() {
            break;
        }
    }
    None
}
