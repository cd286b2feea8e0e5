//! The flags with which `check` and `bisect` choose cases from `qperf.toml`.

use std::path::{Path, PathBuf};

use qperf_analyzer::internal::text::nearest;

use crate::cli::project::enter_project;
use crate::error::{Error, InputError};
use crate::job::{CONFIG_FILE, Case, Config, schedule_count};

#[derive(clap::Args)]
pub struct CaseFlags {
    /// The cases. Paths in it are relative to the current folder [default: qperf.toml, here or further up]
    #[arg(long, value_name = "PATH")]
    config: Option<PathBuf>,
    /// Run only this case, or those of this matrix; repeat it for several
    #[arg(long, value_name = "NAME")]
    pub case: Vec<String>,
    /// Run each case under N schedules, whose spread is its error [default: the config's, or auto, which adds runs until the verdict is sure]
    #[arg(long, value_name = "N", value_parser = schedule_count)]
    pub schedules: Option<u32>,
}

impl CaseFlags {
    /// Changes to the nearest folder with a `qperf.toml`, unless `--config` names the file. The
    /// paths that the user `typed` are adjusted to name the same files as before.
    pub fn enter_project<'a>(
        &self,
        typed: impl IntoIterator<Item = &'a mut PathBuf>,
    ) -> Result<(), Error> {
        if self.config.is_some() { Ok(()) } else { enter_project(typed) }
    }

    pub fn config_path(&self) -> &Path {
        self.config.as_deref().unwrap_or(CONFIG_FILE.as_ref())
    }

    pub fn read(&self) -> Result<Config, Error> {
        Config::read_for_gate(self.config_path())
    }

    pub fn select<'a>(&self, config: &'a Config) -> Result<Vec<&'a Case>, InputError> {
        if config.cases.is_empty() {
            return Err(InputError::NoCases(self.config_path().into()));
        }
        if let Some(wanted) = self.case.iter().find(|wanted| config.named(wanted).is_empty()) {
            let near = nearest(wanted, config.case_names());
            let near = if near.is_empty() { config.case_names() } else { near };
            let near = near.into_iter().map(String::from).collect();
            let config = self.config_path().into();
            return Err(InputError::UnknownCase { config, wanted: wanted.clone(), near });
        }
        let is_chosen =
            |case: &&Case| self.case.is_empty() || self.case.iter().any(|name| case.is_named(name));
        Ok(config.cases.iter().filter(is_chosen).collect())
    }
}
