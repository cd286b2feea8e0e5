//! A job, with every default filled in and every conflict between its settings refused.

use std::time::Duration;

use qperf_analyzer::internal::run::{Commit, Typing, WindowSpec};
use qperf_analyzer::{Options, Phase};
use regex::{Regex, bytes};

use super::flags::{GuestFlags, HostFlags, LiveFlags, PhaseFlags, SessionFlags};
use super::sampling::Sampling;
use super::script::Script;
use super::surroundings::Surroundings;
use crate::error::UsageError;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_POST_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub struct Job {
    pub guest: GuestFlags,
    pub window: WindowSpec,
    pub supervision: Supervision,
    pub sampling: Sampling,
    pub live: LiveFlags,
    pub host: HostFlags,
    /// How its runs are reported and compared.
    pub options: Options,
    /// What was checked out when the kernel was built.
    pub commit: Option<Commit>,
    pub surroundings: Option<Surroundings>,
}

/// What is typed into a run, and what ends it if its guest does not. `Duration::MAX` is no limit.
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
    KnownLines,
    Own(Regex),
    Nothing,
}

impl Job {
    pub(super) fn checked(self) -> Result<Self, UsageError> {
        let Self { guest, live, host, sampling, .. } = &self;
        // The parser refuses this too, but not if one comes from qperf.toml and the other is typed.
        if !guest.command.is_empty() && (guest.image.is_some() || guest.qemu.is_some()) {
            Err(UsageError::FlagsBesideCommand)
        } else if live.is_live() && (host.host_time || host.host_perf) {
            Err(UsageError::HostCostWhileLive)
        } else if live.is_live() && sampling.exact {
            Err(UsageError::ExactWhileLive)
        } else if live.is_live() && sampling.only.is_some() {
            Err(UsageError::OnlyWhileLive)
        } else if sampling.is_timed() && sampling.only.is_some() {
            Err(UsageError::OnlyWithTimed)
        } else {
            Ok(self.with_model_fitted())
        }
    }

    /// The model sees nothing before its phase or a `start`, and counts cannot be started and stopped.
    fn with_model_fitted(mut self) -> Self {
        let is_live = self.live.is_live();
        let skips_boot = self.sampling.only.is_some_and(|phase| phase != Phase::Boot);
        if let Some(model) = &mut self.sampling.cache {
            model.starts_cold = is_live || skips_boot;
        }
        self.sampling.events.iter_mut().for_each(|it| it.event.has_counts &= !is_live);
        self
    }
}

impl Supervision {
    /// A live guest runs until its user ends it, unless a flag says otherwise.
    pub(super) fn new(session: &SessionFlags, live: LiveFlags) -> Self {
        let unless_live = |limit| if live.is_live() { Duration::MAX } else { limit };
        Self {
            timeout: match session.timeout {
                Some(Duration::ZERO) => Duration::MAX,
                timeout => timeout.unwrap_or(unless_live(DEFAULT_TIMEOUT)),
            },
            workload_timeout: session.workload_timeout.unwrap_or(Duration::MAX),
            post_timeout: session.post_timeout.unwrap_or(unless_live(DEFAULT_POST_TIMEOUT)),
            fail_on: match &session.fail_on {
                Some(pattern) if !pattern.as_str().is_empty() => FailOn::Own(pattern.clone()),
                None if !live.interactive => FailOn::KnownLines,
                _ => FailOn::Nothing,
            },
            expect: session.expect.clone(),
            guest_status: session.guest_status,
            script: Script {
                prompt: session.shell_prefix.clone(),
                setup: session.setup.clone(),
                answers: session.answer.clone(),
                has_real_terminal: live.interactive,
            },
        }
    }
}

pub(super) fn window(cuts: &PhaseFlags, session: &SessionFlags) -> Result<WindowSpec, UsageError> {
    let typing = match (session.shell_prefix.clone(), session.shell_init_cmd.clone()) {
        (Some(prompt), Some(command)) => Some(Typing::new(prompt, command)),
        (None, None) if session.setup.is_empty() => None,
        (None, _) => return Err(UsageError::CommandWithoutPrompt),
        (Some(_), None) if session.setup.is_empty() => {
            return Err(UsageError::PromptWithoutCommand);
        }
        (Some(_), None) => None,
    };
    Ok(WindowSpec { start: cuts.start(), stop: cuts.stop(), typing, ..WindowSpec::default() })
}
