//! The classes of error that scripts can tell apart, each of which has its own exit status.

use serde::{Deserialize, Serialize};

/// The classes are in order of precedence. When `check` runs several cases, the last class that any has
/// sets the exit status, so a case that could not be judged outranks a regression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Regression,
    GuestFailed,
    Usage,
    Failure,
}

impl Class {
    /// The class as the verdict of `check`.
    pub fn verdict_text(self) -> &'static str {
        match self {
            Self::Regression => "regressed",
            Self::GuestFailed => "guest failed",
            Self::Usage | Self::Failure => "cannot judge",
        }
    }

    /// The class of one case, from the classes of its findings. Within a case, a failed guest or an
    /// exceeded limit outranks anything that could not be judged.
    pub fn of_case(classes: impl Iterator<Item = Self>) -> Option<Self> {
        let classes = Vec::from_iter(classes);
        let settled =
            [Self::GuestFailed, Self::Regression].into_iter().find(|it| classes.contains(it));
        settled.or(classes.first().map(|_| Self::Failure))
    }
}
