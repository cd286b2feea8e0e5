//! Times the post phase, in which the guest runs on after its workload for `--post-timeout`.
//!
//! When that time is over, the plugin sets a checkpoint and the typist may ask the shell how the last
//! command ended. The recording is then rewound to the checkpoint, so that the question is not in it.

use std::time::{Duration, Instant};

use qperf_analyzer::internal::run::Window;
use qperf_format::checkpoint::CheckpointAction;

use super::driver::Driver;
use super::typist::{Permission, Typist};

#[derive(Default)]
pub struct Post {
    /// The console's length at the workload's stop, and when the stop was seen. If the prompt is the
    /// stop, each later text that looks like a prompt replaces it, until the shell's reply confirms one.
    stop: Option<(u64, Instant)>,
    is_over: bool,
    is_rewound: bool,
    /// Whether nothing is left to record or to ask.
    pub is_finished: bool,
}

impl Post {
    pub fn began(&self) -> Option<Instant> {
        self.stop.map(|(_, since)| since)
    }

    /// Called at each poll, with the `length` of the post phase. Gives the plugin's checkpoint steps.
    pub fn follow(
        &mut self,
        window: &Window,
        typist: &mut Typist,
        driver: &mut Driver,
        now: u64,
        length: Duration,
    ) -> Vec<CheckpointAction> {
        let marked = window.stop.as_ref().map(|stop| stop.console);
        let stop = marked.or(typist.prompt_end().filter(|_| window.awaits_prompt()));
        if !self.is_rewound && stop != self.stop.map(|(console, _)| console) {
            if self.is_over {
                typist.final_permission = Permission::NotYet;
            }
            *self = Self { stop: stop.map(|console| (console, Instant::now())), ..Self::default() };
            driver.forget_deadline();
        }
        let mut actions = Vec::new();
        let Some((stop, since)) = self.stop else { return actions };
        if !self.is_over && driver.has_passed(length, since, now, typist.sees_polling_shell()) {
            self.is_over = true;
            actions.push(CheckpointAction::Set);
            typist.final_permission =
                marked.map_or(Permission::AtPrompt(stop), |_| Permission::Briefly(now));
        }
        if self.is_over && !self.is_rewound && (marked.is_some() || typist.proven_end().is_some()) {
            self.is_rewound = true;
            actions.push(CheckpointAction::Rewind);
        }
        self.is_finished = self.is_rewound && !typist.awaits_reply();
        actions
    }
}
