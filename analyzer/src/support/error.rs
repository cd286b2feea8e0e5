//! The one error type of the library.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::invocation::invocation;
use super::text::printable;

/// Why an input could not be analyzed. Each message names the cause and the cure.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot read {}: {reason}", path.display())]
    Read { path: PathBuf, reason: io::Error },

    #[error("cannot write {}: {}", path.display(), with_cure(reason))]
    Write { path: PathBuf, reason: io::Error },

    #[error("cannot use {}: {reason}", path.display())]
    Elf { path: PathBuf, reason: String },

    /// A recording, run folder or other file that qperf wrote is missing, damaged or too new.
    #[error("cannot use {}: {reason}", path.display())]
    Stored { path: PathBuf, reason: String },

    #[error(
        "{} holds other code than the {recorded} that was recorded; it was probably rebuilt\n  \
         use the copy in the run's symbols folder, which `{} report` does by itself, or record again",
        path.display(),
        invocation()
    )]
    DifferentElf { path: PathBuf, recorded: String },

    #[error("the two cannot be compared: {0}")]
    Incomparable(String),

    /// The figures contradict each other.
    #[error(
        "{0}, which cannot be; this is an error in qperf, so please report it with the run's folder"
    )]
    Inconsistent(String),
    #[error("{0}")]
    Function(String),
    #[error("{0}")]
    Benchmark(String),

    /// The name matches none of the recorded events, or matches several.
    #[error(
        "{wanted:?} matches no event, or several; choose from {}, or record again with that --event",
        printable(&known.join(", "))
    )]
    UnknownEvent { wanted: String, known: Vec<String> },
}

/// The system's message for an I/O error, followed by a cure where one is known.
pub fn with_cure(reason: &io::Error) -> String {
    let cure = match reason.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            &format!("free some space; `{} clean` removes stored runs", invocation())
        }
        ErrorKind::ReadOnlyFilesystem => "choose a folder that you may write in",
        ErrorKind::PermissionDenied => "change its permissions, or choose another path",
        _ => return reason.to_string(),
    };
    format!("{reason}\n  {cure}")
}

impl Error {
    pub(crate) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |reason| Self::Read { path: path.into(), reason }
    }

    pub(crate) fn of_binary(error: qperf_binary::Error) -> Self {
        match error {
            qperf_binary::Error::Read { path, reason } => Self::Read { path, reason },
            qperf_binary::Error::Unusable { path, flaw } => {
                Self::Elf { path, reason: flaw.to_string() }
            }
        }
    }

    pub(crate) fn stored(path: &Path, reason: impl Into<String>) -> Self {
        Self::Stored { path: path.into(), reason: reason.into() }
    }

    pub(crate) fn later_version(path: &Path, found: u32, known: u32) -> Self {
        let reason = format!(
            "it has format version {found}, and this qperf knows up to {known}; update qperf"
        );
        Self::stored(path, reason)
    }
}
