//! The classes of error that scripts can tell apart.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Of several faults the greatest decides: a case that could not be judged outranks a regression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Regression,
    GuestFailed,
    Usage,
    Failure,
}

/// What went wrong in one case of a check.
#[derive(Debug)]
pub struct Fault {
    pub case: String,
    pub class: Class,
    pub message: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "case {}: {}", self.case, self.message)
    }
}
