//! Where one side of a comparison came from.

use std::path::{Path, PathBuf};

use crate::support::printable;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// Such as "the baseline qperf-baselines/boot.toml".
    pub name: String,
    /// Only a run has these: its folder, and QEMU's command.
    pub folder: Option<PathBuf>,
    pub command: Vec<String>,
}

impl Origin {
    pub fn of_file(kind: &str, path: &Path) -> Self {
        Self {
            name: format!("the {kind} {}", printable(&path.to_string_lossy())),
            ..Self::default()
        }
    }
}
