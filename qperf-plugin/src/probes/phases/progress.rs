//! The phase that the guest is in, as far as the plugin can tell while it runs.

use qperf_format::phase::Phase;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    Hook,
    /// The prompt after a typed command, which gives way to hooks.
    Prompt,
    Other,
}

pub struct Progress {
    pub phase: Phase,
    /// The workload was stopped by a prompt, which may have been its own output.
    pub is_stop_in_doubt: bool,
    is_hooked: bool,
    /// A start hook would move the workload's start to itself.
    yields_to_hook: bool,
}

impl Progress {
    pub const AT_RESET: Self = Self {
        phase: Phase::Boot,
        is_stop_in_doubt: false,
        is_hooked: false,
        yields_to_hook: true,
    };

    pub fn start(&mut self, sign: Sign) {
        let is_hook = sign == Sign::Hook;
        if self.phase == Phase::Boot || is_hook && self.yields_to_hook {
            (self.phase, self.is_hooked, self.yields_to_hook) =
                (Phase::Workload, is_hook, !is_hook);
        }
    }

    pub fn stop(&mut self, sign: Sign) {
        if self.phase != Phase::Post && !(sign == Sign::Prompt && self.is_hooked) {
            (self.phase, self.is_stop_in_doubt) = (Phase::Post, sign == Sign::Prompt);
            self.yields_to_hook &= sign == Sign::Prompt;
        }
    }
}
