//! The phases, and what a run is asked to be cut at.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// One of the three stretches into which markers or hooks cut a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Phase {
    /// Up to the workload's start.
    Boot,
    /// From its start to its stop.
    Workload,
    /// After its stop.
    Post,
}

impl Phase {
    /// In the order in which they run.
    pub const ALL: [Self; 3] = [Self::Boot, Self::Workload, Self::Post];

    /// Its name in file names and reports.
    pub fn name(self) -> &'static str {
        ["boot", "workload", "post"][self as usize]
    }
}

/// What opens or closes the workload.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "by", content = "text")]
pub enum Trigger {
    Marker(String),
    Function(String),
    Hook,
    /// The typed command was entered.
    Command,
    /// The prompt came back after it.
    Prompt(String),
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Marker(text) => write!(f, "marker {text:?}"),
            Self::Function(name) => write!(f, "function {name:?}"),
            Self::Hook => f.write_str("hook"),
            Self::Command => f.write_str("command"),
            Self::Prompt(text) => write!(f, "prompt {text:?}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Typing {
    pub prompt: String,
    pub command: String,
    /// The console bytes written between typing the command and pressing Enter. They can only be
    /// its echo. An end of `u64::MAX` means that Enter has not been pressed.
    pub echo: Option<Range<u64>>,
}

/// A side with no trigger is left to the guest's hooks, or else to the typed command.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowSpec {
    pub start: Option<Trigger>,
    pub stop: Option<Trigger>,
    pub typing: Option<Typing>,
}
