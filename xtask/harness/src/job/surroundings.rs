//! Where a job's programs run, if that is not where qperf does.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

#[derive(Clone, Debug)]
pub struct Surroundings {
    pub folder: PathBuf,
    pub environment: Vec<(OsString, OsString)>,
}

impl Surroundings {
    pub fn apply(&self, command: &mut Command) {
        command.current_dir(&self.folder).env_clear().envs(self.environment.clone());
    }
}
