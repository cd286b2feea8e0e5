//! The classes of error that scripts can tell apart, each of which has its own exit status.

use serde::{Deserialize, Serialize};

/// When `check` runs several cases, the greatest class decides. So a case that could not be judged
/// outranks a regression.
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
    pub fn words(self) -> &'static str {
        match self {
            Self::Regression => "regressed",
            Self::GuestFailed => "guest failed",
            Self::Usage | Self::Failure => "cannot judge",
        }
    }

    /// The class of one case, from those of its findings. A failed guest or a broken limit decides,
    /// whatever else could not be judged.
    pub fn of_case(classes: impl Iterator<Item = Self>) -> Option<Self> {
        let classes = Vec::from_iter(classes);
        let settled =
            [Self::GuestFailed, Self::Regression].into_iter().find(|it| classes.contains(it));
        settled.or(classes.first().map(|_| Self::Failure))
    }
}
