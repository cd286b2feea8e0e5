//! Puts the command line on top of `qperf.toml`.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, FromArgMatches};
use qperf_analyzer::Options;
use toml::Table;

use crate::config::{CONFIG_FILE, Config};
use crate::error::Error;
use crate::flags::RecordFlags;

/// The flags that can be keys of the file.
#[derive(Args)]
pub struct CaseFlags {
    #[command(flatten)]
    pub record: RecordFlags,
    #[command(flatten)]
    pub options: Options,
}

/// The file that was named, or else the usual one if it is there.
pub fn read_config(named: Option<&Path>) -> Result<Option<Config<CaseFlags>>, Error> {
    let path =
        named.map(PathBuf::from).or(Some(CONFIG_FILE.into()).filter(|it: &PathBuf| it.exists()));
    path.map(|path| Config::read(&path, &Table::new())).transpose()
}

pub fn build(script: &str) -> Result<(), Error> {
    let mut shell = Command::new("/bin/sh");
    let status = shell.args(["-c", script]).stdin(Stdio::null()).stdout(io::stderr()).status();
    match status.map_err(Error::file("run", "/bin/sh".as_ref()))? {
        status if status.success() => Ok(()),
        status => Err(Error::Input(format!("the build failed ({status}): {script}"))),
    }
}

/// Parsed flags that remember which of them were typed, as a default must not override the file.
pub struct Typed<T> {
    pub flags: T,
    typed: ArgMatches,
}

impl<T> Typed<T> {
    pub fn over<Base: FromArgMatches>(&self, mut base: Base) -> Result<Base, Error> {
        let updated = base.update_from_arg_matches(&self.typed);
        updated.map(|()| base).map_err(|error| Error::Usage(error.to_string()))
    }
}

impl<T: FromArgMatches> FromArgMatches for Typed<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut typed = matches.clone();
        for id in matches.ids().map(clap::Id::as_str) {
            if matches.value_source(id) == Some(ValueSource::DefaultValue) {
                typed.try_clear_id(id).expect("an id of these matches");
            }
        }
        Ok(Self { flags: T::from_arg_matches(matches)?, typed })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

impl<T: Args> Args for Typed<T> {
    fn augment_args(command: clap::Command) -> clap::Command {
        T::augment_args(command)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        T::augment_args_for_update(command)
    }
}
