//! The working directory and environment of a job's child processes. These differ from qperf's own when
//! a launcher such as `make` sets them for QEMU, and when qperf builds a commit in a separate clone.

use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

#[derive(Clone, Debug)]
pub struct Surroundings {
    pub folder: PathBuf,
    pub environment: Vec<(OsString, OsString)>,
    /// The file that takes what the programs print, in place of the terminal.
    pub log: Option<PathBuf>,
}

impl Surroundings {
    pub fn apply(&self, command: &mut Command) {
        command.current_dir(&self.folder).env_clear().envs(self.environment.clone());
        let open = || File::options().create(true).append(true).open(self.log.as_ref()?).ok();
        if let Some((output, errors)) = open().zip(open()) {
            command.stdout(output).stderr(errors);
        }
    }
}
