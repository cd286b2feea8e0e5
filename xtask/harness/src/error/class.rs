//! The classes of error that scripts can tell apart.

use serde::{Deserialize, Serialize};

/// Of several cases the greatest decides: one that could not be judged outranks a regression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Regression,
    GuestFailed,
    Usage,
    Failure,
}

impl Class {
    /// The gate's verdict.
    pub fn words(self) -> &'static str {
        match self {
            Self::Regression => "regressed",
            Self::GuestFailed => "guest failed",
            Self::Usage | Self::Failure => "cannot judge",
        }
    }

    /// The class of one case. A guest that failed or a limit that is surely broken settles it,
    /// whatever else could not be judged.
    pub fn of_case(classes: impl Iterator<Item = Self>) -> Option<Self> {
        let classes = Vec::from_iter(classes);
        let settled =
            [Self::GuestFailed, Self::Regression].into_iter().find(|it| classes.contains(it));
        settled.or(classes.first().map(|_| Self::Failure))
    }
}
