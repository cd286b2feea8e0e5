//! What starts and stops a run's workload, and what the harness typed. `run.json` stores this.

use std::fmt;
use std::ops::Range;

#[cfg(feature = "serde")]
use serde::{Deserialize, Serialize};

use crate::wire::{wire_enum, wire_struct};

/// What starts or stops the workload.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(Serialize, Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case", tag = "by", content = "text"))]
pub enum Trigger {
    /// The guest printed this text.
    Marker(String),
    /// The guest entered the function with this name.
    Function(String),
    /// The guest called the hook for the workload's start or stop.
    Hook,
    /// The typed command was entered.
    Command,
    /// The shell's prompt came back after the typed command.
    Prompt(String),
    /// This much of the guest's time had passed since the start.
    Time(String),
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Marker(text) => write!(f, "marker {text:?}"),
            Self::Function(name) => write!(f, "function {name:?}"),
            Self::Hook => f.write_str("hook"),
            Self::Command => f.write_str("command"),
            Self::Prompt(text) => write!(f, "prompt {text:?}"),
            Self::Time(text) => write!(f, "time of {text}"),
        }
    }
}

/// The command that the harness types as the workload, and how far it has got with that.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(Serialize, Deserialize))]
pub struct Typing {
    pub prompt: String,
    pub command: String,
    /// The console bytes from the first key of the first `--setup` command to the workload's Enter. No
    /// marker counts in them. An end of `u64::MAX` means that Enter has not been pressed.
    pub echo: Option<Range<u64>>,
    /// The same as [`Echo::repaint_starts`].
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "Option::is_none"))]
    pub repaint_starts: Option<String>,
    #[cfg_attr(feature = "serde", serde(default))]
    pub returned: PromptReturn,
    /// Enter was pressed without proof that the guest was quiet, as it never halted or stayed busy.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "std::ops::Not::not"))]
    pub may_be_busy: bool,
}

/// Where the shell's prompt came back after the workload's command. The command may print text that
/// looks like the prompt, so the harness proves that the shell is back by asking it a question.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(Serialize, Deserialize), serde(rename_all = "snake_case"))]
pub enum PromptReturn {
    /// The run was stored by a release that did not ask, so the first match is taken for the prompt.
    #[default]
    FirstSighting,
    /// The shell has not been shown to be back.
    Unproven,
    /// The prompt ended when the console had this length.
    At(u64),
}

impl Typing {
    pub fn new(prompt: String, command: String) -> Self {
        Self {
            prompt,
            command,
            echo: None,
            repaint_starts: None,
            returned: Default::default(),
            may_be_busy: false,
        }
    }

    /// The console's length when the workload's Enter was pressed.
    pub fn entered_at(&self) -> Option<u64> {
        self.echo.as_ref().map(|echo| echo.end).filter(|&end| end != u64::MAX)
    }
}

/// The console text that a shell wrote to show a typed line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(Serialize, Deserialize))]
pub struct Echo {
    /// The console bytes from the line's first key to its Enter.
    pub bytes: Range<u64>,
    /// The characters with which the shell may begin to paint the line again after Enter. A shell
    /// without echo has `None`.
    pub repaint_starts: Option<String>,
}

/// One of several commands that are typed in turn, each of which is a benchmark.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(Serialize, Deserialize))]
pub struct Workload {
    pub name: String,
    pub command: String,
    /// This is there once the typing has begun, and has an end of `u64::MAX` until Enter.
    pub echo: Option<Echo>,
    /// The console's length at the prompt that is proven to have followed the command.
    pub returned: Option<u64>,
}

impl Workload {
    /// The command's echo, once Enter has been pressed.
    pub fn entered(&self) -> Option<&Echo> {
        self.echo.as_ref().filter(|echo| echo.bytes.end != u64::MAX)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(Serialize, Deserialize))]
pub struct WindowSpec {
    /// The triggers that the user named. A missing one is left to the guest's hooks, or else to the
    /// typed command and its prompt.
    pub start: Option<Trigger>,
    pub stop: Option<Trigger>,
    /// Which entry of the stop function stops the workload, if the user has said.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "Option::is_none"))]
    pub stop_count: Option<u64>,
    /// With `workloads`, this has the first of their commands and the prompt after the last.
    pub typing: Option<Typing>,
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "Vec::is_empty"))]
    pub workloads: Vec<Workload>,
    /// The values of `--bench`, `--bench-start` and `--bench-stop`.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "Vec::is_empty"))]
    pub bench: Vec<String>,
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "Option::is_none"))]
    pub bench_start: Option<String>,
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "Option::is_none"))]
    pub bench_stop: Option<String>,
    /// The echo of each `--setup` command, in a run that types no workload.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "Vec::is_empty"))]
    pub setup_echoes: Vec<Echo>,
    /// A message that says which command was never entered, and why.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "Option::is_none"))]
    pub unentered: Option<String>,
    /// Whether `report` was given a stop marker that the guest printed before anything was typed.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub stops_in_boot: bool,
}

impl WindowSpec {
    /// The copy that the plugin is given. The plugin must act as soon as it sees the prompt's text,
    /// so it is never told whether that was the real prompt. The command is left out, as it may
    /// hold a secret.
    pub fn for_plugin(&self) -> Self {
        let mut spec = self.clone();
        if let Some(typing) = &mut spec.typing {
            (typing.command, typing.returned) = (String::new(), PromptReturn::Unproven);
        }
        for workload in &mut spec.workloads {
            *workload = Workload { echo: workload.echo.take(), ..Workload::default() };
        }
        spec
    }

    /// Whether the stop cuts off a program that would run on, so that nothing after it is of interest.
    pub fn cuts_off(&self) -> bool {
        self.stop_count.is_some() || matches!(self.stop, Some(Trigger::Time(_)))
    }

    /// Whether the user has asked for benchmarks. A guest's hooks can have some without that.
    pub fn names_benchmarks(&self) -> bool {
        !self.workloads.is_empty() || !self.bench.is_empty() || self.bench_stop.is_some()
    }
}

wire_enum! { Trigger { Marker(text), Function(name), Hook, Command, Prompt(text), Time(text) } }
wire_struct! { Typing { prompt, command, echo, repaint_starts, returned, may_be_busy } }
wire_enum! { PromptReturn { FirstSighting, Unproven, At(length) } }
wire_struct! { Echo { bytes, repaint_starts } }
wire_struct! { Workload { name, command, echo, returned } }
wire_struct! {
    WindowSpec {
        start, stop, stop_count, typing, workloads, bench, bench_start, bench_stop, setup_echoes,
        unentered, stops_in_boot
    }
}
