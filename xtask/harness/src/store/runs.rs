//! The store is `target/qperf`. It has a folder for each run, which is numbered or named after a case.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use qperf_analyzer::internal::run::{RUN_FILE, Run};

use super::files::children;
use super::history::History;
use crate::error::{Error, InputError};
use crate::job::case_name;

/// Where a new run goes.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Destination {
    /// The run folder [default: a numbered one under target/qperf]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,

    /// Run this case of qperf.toml, if there is one, and make target/qperf/NAME the default run folder
    #[arg(long, value_name = "NAME", value_parser = case_name, hide_short_help = true)]
    pub case: Option<String>,
}

pub struct StoredRun {
    pub name: String,
    pub folder: PathBuf,
    pub recorded: SystemTime,
}

pub struct Store {
    root: PathBuf,
}

impl Default for Store {
    fn default() -> Self {
        Self { root: "target/qperf".into() }
    }
}

impl Store {
    /// The folder that the flags choose, or else a new one with the next number.
    pub fn folder_for(&self, destination: &Destination) -> Result<PathBuf, Error> {
        match destination {
            Destination { out: Some(out), .. } => return Ok(out.clone()),
            Destination { case: Some(name), .. } => return Ok(self.named(name)),
            _ => {}
        }
        fs::create_dir_all(&self.root).map_err(Error::file("create", &self.root))?;
        let numbers =
            self.folders().filter_map(|folder| folder.file_name()?.to_str()?.parse::<u32>().ok());
        let mut number = u64::from(numbers.max().unwrap_or(0));
        // Creating the folder is what claims its number atomically, in case another run is racing for it.
        loop {
            number += 1;
            let folder = self.numbered(number);
            match fs::create_dir(&folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(Error::file("create", &folder)(error)),
                Ok(()) => return Ok(folder),
            }
        }
    }

    /// Finds a run by its folder, its number, its case's name or `latest`.
    pub fn find(&self, run: &Path) -> Result<PathBuf, Error> {
        let name = run.to_str().unwrap_or_default();
        let stored = match name.parse() {
            Ok(number) => Some(self.numbered(number)),
            Err(_) if name == "latest" => self.runs().pop().map(|run| run.folder),
            Err(_) => Some(self.root.join(run)),
        };
        let is_run = |folder: &PathBuf| folder.join(RUN_FILE).exists();
        match [run.to_owned()].into_iter().chain(stored).find(is_run) {
            Some(folder) => Ok(folder),
            // A baseline or a folded file can stand in for a run.
            None if run.exists() => Ok(run.into()),
            None => {
                Err(InputError::UnknownRun { run: run.into(), store: self.root.clone() }.into())
            }
        }
    }

    pub fn named(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Where `check` puts a run for each case, and its summaries.
    pub fn checks(&self) -> PathBuf {
        self.named("check")
    }

    /// The history's folder cannot clash with a case's, as no case's name starts with `_`.
    pub fn history(&self) -> History {
        History { root: self.named("_history") }
    }

    /// The folders that may be runs. A link to a folder elsewhere is left out.
    pub fn folders(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let (mut folders, checks) = (subfolders(&self.root), self.checks());
        if folders.contains(&checks) {
            folders.extend(subfolders(&checks));
        }
        folders.into_iter()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The runs, oldest first.
    pub fn runs(&self) -> Vec<StoredRun> {
        let stored = |folder: PathBuf| {
            let written = folder.join(RUN_FILE).metadata().ok()?.modified().ok()?;
            let recorded = Run::open(&folder).ok().and_then(|run| run.time()).unwrap_or(written);
            let name = folder.strip_prefix(&self.root).ok()?.to_string_lossy().into();
            Some(StoredRun { name, recorded, folder })
        };
        let mut runs: Vec<_> = self.folders().filter_map(stored).collect();
        runs.sort_by(|a, b| (a.recorded, &a.name).cmp(&(b.recorded, &b.name)));
        runs
    }

    fn numbered(&self, number: u64) -> PathBuf {
        self.root.join(format!("{number:04}"))
    }
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    children(folder).filter(|path| path.is_dir() && !path.is_symlink()).collect()
}
