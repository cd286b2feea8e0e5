//! Reads and writes the stored files that carry a format version, and refuses those of a later release.

use std::fmt::Display;
use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::Error;
use super::files::{read_text, write_atomically};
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

    /// Replaces the file at `path`, unless `text` is too long to be read back. The error then ends with `cure`.
    pub fn write(&self, path: &Path, text: &str, cure: &str) -> Result<(), Error> {
        if text.len() as u64 > self.max_bytes {
            let limit = self.max_bytes >> 20;
            let reason =
                format!("it would be over the limit of {limit} MiB for such a file; {cure}");
            return Err(Error::Write { path: path.into(), reason: io::Error::other(reason) });
        }
        write_atomically(path, text)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_could_not_be_read_back_does_not_replace_the_old_one() {
        let format = StoredFormat { version: 1, max_bytes: 1 << 20, cure: "" };
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("stored");
        let longest = "x".repeat(1 << 20);
        format.write(&path, &longest, "split it").unwrap();
        let error = format.write(&path, &format!("{longest}x"), "split it").unwrap_err();
        assert!(error.to_string().ends_with("limit of 1 MiB for such a file; split it"), "{error}");
        assert_eq!(read_text(&path, format.max_bytes).unwrap(), longest);
    }
}
