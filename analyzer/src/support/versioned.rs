//! Reads the stored files that carry a format version, and refuses those of a later release.

use std::fmt::Display;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::Error;
use super::files::read_text;
use super::text::printable;

/// One kind of stored file, such as `run.json`.
pub struct StoredFormat {
    /// The version that this release writes. It reads every earlier one too.
    pub version: u32,
    pub max_bytes: u64,
    /// What a user can do about a damaged file, such as "record again".
    pub cure: &'static str,
}

/// A file's version, which is read first because a later release may lay out the rest differently.
#[derive(Deserialize)]
struct VersionOnly {
    /// A baseline is committed among other TOML files, so its key also says what the file is.
    #[serde(alias = "qperf-baseline")]
    version: u32,
}

#[derive(Serialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

impl StoredFormat {
    pub fn read_json<T: DeserializeOwned>(&self, path: &Path) -> Result<T, Error> {
        let text = &read_text(path, self.max_bytes)?;
        let damaged = |error| self.damaged(path, error);
        self.check(path, serde_json::from_str(text).map_err(damaged)?)?;
        serde_json::from_str(text).map_err(damaged)
    }

    /// Parses `text`, which was read from `path`.
    pub fn parse_toml<T: DeserializeOwned>(&self, text: &str, path: &Path) -> Result<T, Error> {
        let damaged = |error: toml::de::Error| {
            let line = error.span().map_or(0, |span| text[..span.start].matches('\n').count() + 1);
            self.damaged(path, format_args!("line {line}: {}", error.message()))
        };
        self.check(path, toml::from_str(text).map_err(damaged)?)?;
        toml::from_str(text).map_err(damaged)
    }

    /// The fields of `content` after a `version` field, ready to be written as JSON.
    pub fn with_version<T: Serialize>(&self, content: T) -> impl Serialize + use<T> {
        Versioned { version: self.version, content }
    }

    pub fn damaged(&self, path: &Path, what: impl Display) -> Error {
        let what = what.to_string();
        Error::stored(path, format!("it is damaged ({}); {}", printable(&what), self.cure))
    }

    fn check(&self, path: &Path, found: VersionOnly) -> Result<(), Error> {
        if found.version > self.version {
            return Err(Error::later_version(path, found.version, self.version));
        }
        Ok(())
    }
}
