//! Tells the flags that were typed from those that have their default.

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, FromArgMatches};

use crate::error::UsageError;

/// Parsed flags that remember which of them were typed, as a default must not override the file.
pub struct Typed<T> {
    pub(super) flags: T,
    typed: ArgMatches,
}

impl<T: FromArgMatches> Typed<T> {
    /// `base`, with the flags that were typed in place of its own.
    pub(super) fn over(&self, mut base: T) -> Result<T, UsageError> {
        base.update_from_arg_matches(&self.typed).map(|()| base).map_err(UsageError::Flags)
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
