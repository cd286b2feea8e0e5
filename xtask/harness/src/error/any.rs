//! The one error type of the harness, which wraps all the others.

use std::io;
use std::path::{Path, PathBuf};

use qperf_analyzer::internal::text::{invocation, with_cure};

use super::class::Class;
use super::git::GitError;
use super::guest::GuestError;
use super::input::InputError;
use super::qemu::QemuError;
use super::usage::UsageError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Usage(#[from] UsageError),

    #[error(transparent)]
    Input(#[from] InputError),

    #[error(transparent)]
    Analyzer(#[from] qperf_analyzer::Error),

    #[error(transparent)]
    Binary(#[from] qperf_binary::Error),

    #[error(transparent)]
    Qemu(#[from] QemuError),

    #[error(transparent)]
    Guest(#[from] GuestError),

    #[error(transparent)]
    Git(#[from] GitError),

    #[error("cannot {action} {}: {}", path.display(), with_cure(reason))]
    File { action: &'static str, path: PathBuf, reason: io::Error },

    /// The recording is safe, but its reports could not be written.
    #[error("{cause}\n  the recording is kept, and `{} report {}` writes its reports", invocation(), run.display())]
    Reports { cause: Box<Error>, run: PathBuf },

    /// The gate did not pass. The message lists every reason.
    #[error("{message}")]
    Verdict { class: Class, message: String },
}

impl Error {
    /// For `map_err`: makes the error "cannot `action` `path`".
    pub fn file(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |reason| Self::File { action, path: path.into(), reason }
    }

    pub fn class(&self) -> Class {
        match self {
            Self::Input(_)
            | Self::Analyzer(_)
            | Self::Binary(_)
            | Self::Qemu(_)
            | Self::Git(_)
            | Self::File { .. }
            | Self::Reports { .. } => Class::Failure,
            Self::Usage(_) => Class::Usage,
            Self::Guest(_) => Class::GuestFailed,
            Self::Verdict { class, .. } => *class,
        }
    }
}
