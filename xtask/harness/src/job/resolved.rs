//! A job says what to run and how, with every default filled in and every conflict between its
//! settings refused.

use std::time::Duration;

use qperf_analyzer::internal::run::{Commit, Trigger, Typing, WindowSpec, Workload};
use qperf_analyzer::{Options, Phase};
use qperf_format::event::EventKind;
use regex::{Regex, bytes};

use super::flags::{GuestFlags, HostFlags, LiveFlags, RecordFlags, SessionFlags};
use super::sampling::Sampling;
use super::script::Script;
use super::surroundings::Surroundings;
use crate::error::UsageError;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_POST_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub struct Job {
    pub guest: GuestFlags,
    /// Where the workload starts and stops.
    pub window: WindowSpec,
    /// The guest's time after which the workload stops.
    pub stop_after: Option<Duration>,
    pub supervision: Supervision,
    pub sampling: Sampling,
    pub live: LiveFlags,
    pub host: HostFlags,
    /// How the job's runs are reported and compared.
    pub options: Options,
    /// What was checked out when the kernel was built.
    pub commit: Option<Commit>,
    pub surroundings: Option<Surroundings>,
}

/// What is typed into a guest, and what ends a run whose guest does not end it. A time limit of
/// `Duration::MAX` is no limit.
#[derive(Clone, Debug)]
pub struct Supervision {
    pub timeout: Duration,
    pub workload_timeout: Duration,
    pub post_timeout: Duration,
    pub fail_on: FailOn,
    pub expect: Option<bytes::Regex>,
    pub guest_status: Option<u8>,
    pub script: Script,
}

/// The console lines that mean the guest has failed.
#[derive(Clone, Debug)]
pub enum FailOn {
    /// The built-in patterns for panics, crashes and failed tests.
    KnownLines,
    Own(Regex),
    Nothing,
}

impl Job {
    /// Refuses settings that conflict with a *live* run, whose sampling the user turns on and off with
    /// the commands `start` and `stop`. Also adapts the sampling if only part of the run is recorded.
    pub(super) fn checked(mut self) -> Result<Self, UsageError> {
        let (is_live, sampling) = (self.live.is_live(), &mut self.sampling);
        if is_live && (self.host.host_time || self.host.host_perf) {
            return Err(UsageError::HostCostWhileLive);
        } else if is_live && sampling.memory {
            return Err(UsageError::MemoryWithoutCounts);
        } else if is_live && sampling.exact {
            return Err(UsageError::ExactWhileLive);
        } else if is_live && sampling.only.is_some() {
            return Err(UsageError::OnlyWhileLive);
        } else if !sampling.exact && !self.options.waiting.is_empty() {
            return Err(UsageError::WaitingWithoutExact);
        } else if self.stop_after.is_some() && sampling.has(EventKind::Wall) {
            return Err(UsageError::StopAfterWithWall);
        }
        // The simulated cache sees no accesses before the phase of `--only`, or the command `start`.
        let skips_boot = sampling.only.is_some_and(|phase| phase != Phase::Boot);
        if let Some(model) = &mut sampling.cache {
            model.starts_cold = is_live || skips_boot;
        }
        // Per-instruction counters cannot be paused, so a live run has samples only.
        sampling.events.iter_mut().for_each(|it| it.event.has_counts &= !is_live);
        Ok(self)
    }
}

impl Supervision {
    /// Fills in the defaults. A live run (`--interactive` or `--paused`) has no default time limits.
    pub(super) fn new(session: SessionFlags, window: &WindowSpec, live: LiveFlags) -> Self {
        let usual_post = if window.cuts_off() { Duration::ZERO } else { DEFAULT_POST_TIMEOUT };
        let unless_live = |limit| if live.is_live() { Duration::MAX } else { limit };
        Self {
            timeout: match session.timeout {
                Some(Duration::ZERO) => Duration::MAX,
                timeout => timeout.unwrap_or(unless_live(DEFAULT_TIMEOUT)),
            },
            workload_timeout: session.workload_timeout.unwrap_or(Duration::MAX),
            post_timeout: session.post_timeout.unwrap_or(unless_live(usual_post)),
            fail_on: match session.fail_on {
                Some(pattern) if !pattern.as_str().is_empty() => FailOn::Own(pattern),
                None if !live.interactive => FailOn::KnownLines,
                _ => FailOn::Nothing,
            },
            expect: session.expect,
            guest_status: session.guest_status,
            script: Script {
                prompt: session.shell_prefix,
                setup: session.setup,
                answers: session.answer,
                has_real_terminal: live.interactive,
                idles_by_halting: false,
            },
        }
    }
}

pub(super) fn window(
    RecordFlags { phases, cutoff, session, bench, .. }: &RecordFlags,
    workloads: Vec<Workload>,
) -> Result<WindowSpec, UsageError> {
    let has_setup = !session.setup.is_empty();
    let command = session.shell_init_cmd.clone().or(workloads.first().map(|it| it.command.clone()));
    let typing = match (session.shell_prefix.clone(), command) {
        (Some(prompt), Some(command)) => Some(Typing::new(prompt, command)),
        (None, None) if !has_setup => None,
        (None, _) => return Err(UsageError::CommandWithoutPrompt),
        (Some(_), None) if has_setup => None,
        (Some(_), None) => return Err(UsageError::PromptWithoutCommand),
    };
    if cutoff.stop_count.is_some() && phases.stop_at.is_none() {
        return Err(UsageError::CountWithoutFunction);
    } else if bench.bench_start.is_some() && bench.bench_stop.is_none() {
        return Err(UsageError::BenchStartWithoutStop);
    }
    let time =
        cutoff.stop_after.map(|time| Trigger::Time(humantime::format_duration(time).to_string()));
    Ok(WindowSpec {
        start: phases.start(),
        stop: phases.stop().or(time),
        stop_count: cutoff.stop_count,
        typing,
        workloads,
        bench: bench.bench.clone(),
        bench_start: bench.bench_start.clone(),
        bench_stop: bench.bench_stop.clone(),
        ..WindowSpec::default()
    })
}
