use std::io;
use std::path::{Path, PathBuf};

use qperf_analyzer::internal::with_cure;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Analyzer(#[from] qperf_analyzer::Error),

    #[error(transparent)]
    Binary(#[from] qperf_binary::Error),

    #[error("cannot {action} {}: {}", path.display(), with_cure(reason))]
    File { action: &'static str, path: PathBuf, reason: io::Error },

    /// The recording is safe, but its reports could not be written.
    #[error("{cause}\n  the recording is kept, and `perf report {}` writes its reports", run.display())]
    Reports { cause: Box<Error>, run: PathBuf },

    /// The flags do not go together.
    #[error("{0}")]
    Usage(String),

    /// QEMU cannot be used, or did not start.
    #[error("{0}")]
    Qemu(String),

    /// Some other input is wrong.
    #[error("{0}")]
    Input(String),

    /// Something grew past its limit.
    #[error("{0}")]
    Regression(String),

    /// The guest did not do what the run needed. Its reports were written.
    #[error("{0}")]
    Guest(String),
}

impl Error {
    pub fn file(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |reason| Self::File { action, path: path.into(), reason }
    }

    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Analyzer(_)
            | Self::Binary(_)
            | Self::File { .. }
            | Self::Reports { .. }
            | Self::Qemu(_)
            | Self::Input(_) => 1,
            Self::Usage(_) => 2,
            Self::Regression(_) => 3,
            Self::Guest(_) => 4,
        }
    }
}
