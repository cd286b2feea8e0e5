//! What a run is asked to be cut at.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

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

/// The workload's command.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Typing {
    pub prompt: String,
    pub command: String,
    /// The console bytes written between the first key of the first command and the workload's
    /// Enter. Nothing in them cuts the run. An end of `u64::MAX` means that Enter was not pressed.
    pub echo: Option<Range<u64>>,
    /// As in [`Echo`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repaint_starts: Option<String>,
    #[serde(default)]
    pub returned: PromptReturn,
}

/// Where the shell's own prompt came back after the workload's command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PromptReturn {
    /// The shell was not asked, and the first text that looks like its prompt is taken for it.
    #[default]
    FirstSighting,
    /// The shell was not shown to be back.
    Unproven,
    /// The console had this length.
    At(u64),
}

impl Typing {
    pub fn new(prompt: String, command: String) -> Self {
        Self { prompt, command, echo: None, repaint_starts: None, returned: Default::default() }
    }

    /// The console's length when Enter was pressed.
    pub fn entered_at(&self) -> Option<u64> {
        self.echo.as_ref().map(|echo| echo.end).filter(|&end| end != u64::MAX)
    }
}

/// The console text that a shell wrote to show a typed line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Echo {
    /// From the first key to Enter.
    pub bytes: Range<u64>,
    /// The characters with which the shell may begin to paint the line again after Enter. A shell
    /// without echo has none.
    pub repaint_starts: Option<String>,
}

/// A side with no trigger is left to the guest's hooks, or else to the typed command.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowSpec {
    pub start: Option<Trigger>,
    pub stop: Option<Trigger>,
    pub typing: Option<Typing>,
    /// The echo of each `--setup` command, in a run that types no workload.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub setup_echoes: Vec<Echo>,
    /// Says which command was never entered, and why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unentered: Option<String>,
    /// A typed run is being cut again, at a stop marker that came before any typing.
    #[serde(skip)]
    pub stops_in_boot: bool,
}
