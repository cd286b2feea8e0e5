//! Times the post phase, in which the guest runs on after its workload for `--post-timeout`.
//!
//! That time starts anew a few times, while the workload repeats or benchmarks are running.
//!
//! When the time is over, the plugin sets a checkpoint and the typist may ask the shell how the last
//! command ended. The recording is then rewound to the checkpoint, so that the question is not in it.

use std::time::{Duration, Instant};

use qperf_analyzer::internal::run::Window;
use qperf_format::checkpoint::CheckpointAction;

use super::driver::Driver;
use super::typist::{Permission, Typist};

/// How often the time may start anew, so that a guest which repeats its workload for ever still ends.
const MOST_RENEWALS: u32 = 10;

#[derive(Default)]
pub struct Post {
    /// The console's length at the workload's stop, and when the stop was seen. If the prompt is the
    /// stop, each later text that looks like a prompt replaces it, until the shell's reply confirms one.
    stop: Option<(u64, Instant)>,
    renewals: u32,
    /// How many starts and stops there had been when the time last started.
    edges: u64,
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
            self.edges = edges(window).0;
            driver.forget_deadline();
        }
        let mut actions = Vec::new();
        let Some((stop, since)) = self.stop else { return actions };
        if !self.is_over && driver.has_passed(length, since, now, typist.sees_polling_shell()) {
            let (edges, is_open) = edges(window);
            if (is_open || edges != self.edges)
                && self.renewals < MOST_RENEWALS
                && !length.is_zero()
            {
                (self.stop, self.edges, self.renewals) =
                    (Some((stop, Instant::now())), edges, self.renewals + 1);
                driver.forget_deadline();
                return self.follow(window, typist, driver, now, length);
            }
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

/// How many starts and stops that count have come, and whether the last was a start.
fn edges(window: &Window) -> (u64, bool) {
    let lines = window.matched_lines().len() as u64;
    let of_benchmarks = if window.takes_benchmarks() { window.benchmark_marks + lines } else { 0 };
    let is_in_line = window
        .matched_lines()
        .last()
        .is_some_and(|it| it.start.is_some() && it.stop_after_start.is_none());
    let is_in_benchmark = !window.spec.cuts_off()
        && (!window.benchmark_marks.is_multiple_of(2)
            || is_in_line && window.spec.bench_start.is_some());
    (window.repeats.len() as u64 + of_benchmarks, window.is_repeating() || is_in_benchmark)
}
