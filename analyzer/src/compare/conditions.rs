//! How one run was set up and how it went, which decides whether its figures can be judged.

use std::collections::BTreeMap;
use std::ops::Not;

use itertools::Itertools;
use regex::bytes::regex;
use serde::{Deserialize, Serialize};

use crate::qemu_options::{options, vcpus};
use crate::query::Profile;
use crate::run::{CONSOLE_FILE, GuestEnd, Run};
use crate::support::Error;
use crate::window::{PromptReturn, Trigger};

/// The options of QEMU that describe the machine, and never name a file.
const MACHINE_OPTIONS: [&str; 4] = ["machine", "cpu", "m", "icount"];

/// How one run went.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    /// This is `None` for a file of folded stacks, for a baseline stored in version 1 of its format,
    /// and for a run that qperf's first release recorded.
    pub conditions: Option<Conditions>,
    pub flaws: Vec<Flaw>,
}

/// A fact about a run that its figures do not show.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Flaw {
    /// The guest did not get through its workload, which would pass for a speed-up.
    #[serde(rename = "cut_short")]
    #[error("the run is not whole: {0}; the guest must reach the workload's stop or power off")]
    Truncated(String),
    #[error("the run is not whole, as its recording is incomplete; record it again")]
    Incomplete,
    #[error("{0:?} is both a counter and a QPERF_METRIC figure; rename one of the two")]
    DoubledMetric(String),
    #[error(
        "the benchmark {0:?} runs under some schedules only; make the guest run the same benchmarks each time"
    )]
    SometimesRuns(String),
    #[error("the workload started again and did not stop again, so the post phase has work too")]
    Restarted,
    /// A guest that buffers its console may have done the work before it printed the start marker.
    #[error("the workload does little but print")]
    OnlyPrints,
    #[error("something in the run depends on the host")]
    MayNotRepeat,
    /// The text names a function that was at work before the workload's Enter, and went on after it.
    #[error(
        "the guest was still at work in {0:?} when the command was entered, and the workload has that work \
         too; end it with a setup command, or name the function in `waiting` if it only idles"
    )]
    Leftover(String),
    /// The text says why the figures of calls, locks and switches are wrong.
    #[error("{0}")]
    Mistimed(String),
    /// The text says why `--memory` has no figures for the heap, without which a leak would pass.
    #[error("{0}")]
    UnknownHeap(String),
}

/// What must be equal before two runs can be compared, and how the run ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conditions {
    /// What started the workload, and what stopped it.
    pub start: Option<Trigger>,
    pub stop: Option<Trigger>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop_count: Option<u64>,
    /// The command that was typed as the workload. `setup` has the commands typed before it.
    pub command: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub setup: Vec<String>,
    /// By name, the commands that were typed as benchmarks in place of `command`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub workloads: BTreeMap<String, String>,
    /// The one phase that was recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only: Option<String>,
    /// The flags that choose samples and change frames, apart from `--ignore`.
    pub filters: Vec<String>,
    pub vcpus: u32,
    /// How stacks were walked, as flags.
    pub stacks: String,
    pub machine: String,
    pub end: GuestEnd,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub rebooted: bool,
    /// Whether the shell's prompt came back after the typed command.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub prompt_returned: bool,
    /// The exit status that `--guest-status` required of the guest.
    pub guest_status: Option<i32>,
    /// How many bytes the workload printed.
    pub printed: Option<usize>,
    /// The workload's last line of output that looks like an error message.
    #[serde(default, rename = "complaint", skip_serializing_if = "Option::is_none")]
    pub error_line: Option<String>,
}

impl Conditions {
    pub(super) fn of_run(profile: &Profile, run: &Run) -> Result<Option<Self>, Error> {
        let Some(request) = &run.request else { return Ok(None) };
        let (window, settings) = (profile.window(), profile.settings());
        let mut filters = profile.options().comparison_flags();
        filters.retain(|flag| !flag.starts_with("--ignore="));
        // Only replacements depend on their order.
        filters.sort_by_key(|flag| (!flag.starts_with("--replace=")).then(|| flag.clone()));
        // Options keep the spelling that the command used, as baselines store this text.
        let machine = options(&run.command)
            .filter(|it| MACHINE_OPTIONS.contains(&it.name))
            .map(|it| format!("-{} {}", it.words[0].trim_start_matches('-'), it.value))
            .join(" ");
        let (callchain, depth) = (settings.callchain.name(), settings.max_depth);
        // A run folder can be compared without its console log, but not with an unreadable one.
        let console = run.folder.join(CONSOLE_FILE);
        let output = console.exists().then(|| window.output(&console));
        let output = output.transpose().map_err(Error::reading(&console))?;
        let returned = window.spec.typing.as_ref().map(|typing| typing.returned);
        let workloads = &window.spec.workloads;
        Ok(Some(Self {
            start: window.start.as_ref().map(|start| start.trigger.clone()),
            stop: window.stop.as_ref().map(|stop| stop.trigger.clone()),
            stop_count: window.spec.stop_count.filter(|&count| count > 1),
            command: window
                .spec
                .typing
                .as_ref()
                .filter(|_| workloads.is_empty())
                .map(|it| it.command.clone()),
            workloads: workloads.iter().map(|it| (it.name.clone(), it.command.clone())).collect(),
            setup: request.setup.clone(),
            only: settings.only.map(|phase| phase.name().into()),
            filters,
            vcpus: vcpus(&run.command),
            stacks: format!("--callchain {callchain} --max-depth {depth}"),
            machine,
            end: run.end.of_guest(),
            rebooted: run.end.has_rebooted,
            prompt_returned: matches!(returned, Some(PromptReturn::At(_))),
            guest_status: request.guest_status,
            printed: output.as_ref().map(Vec::len),
            error_line: output.and_then(|it| last_error_line(&it)),
        }))
    }
}

fn last_error_line(output: &[u8]) -> Option<String> {
    let error_words = regex!(
        r"(?i-u)\b(error|fail(ed|ure)?|fatal|cannot|can't|could not|unable|invalid|out of memory|no space|timed out)\b"
    );
    let line = output.rsplit(|&byte| byte == b'\n').find(|line| error_words.is_match(line))?;
    Some(format!("{:.200}", String::from_utf8_lossy(line).trim()))
}
