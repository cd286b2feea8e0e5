//! The typist, and the phase boundaries of a typed workload. Each case runs in host time and
//! deterministically.

mod boundaries;
mod linux;
mod prompts;
mod shells;
mod statuses;

use qperf_ci::Target;
use qperf_ci::guests::Build;

use crate::support::{Printed, Sandbox, assert_near};

/// The instructions in one call of the guest's `work`.
const WORK: f64 = 200_000.0;

/// The guest `shell.c`, and the way in which it is timed.
struct Shell {
    sandbox: Sandbox,
    timing: &'static [&'static str],
}

impl Shell {
    fn deterministic(macros: &[&str]) -> Self {
        let guest = Build::new(Target::Riscv64, "shell.c").flags(&[&["-g"], macros].concat());
        Self { sandbox: Sandbox::with(&guest), timing: &["--deterministic"] }
    }

    /// Runs `test` in host time, and then with `--deterministic`.
    fn both_ways(macros: &[&str], test: impl Fn(&Self)) {
        let mut shell = Self::deterministic(macros);
        for timing in [&[], shell.timing] {
            println!("{macros:?} {timing:?}");
            shell.timing = timing;
            test(&shell);
        }
    }

    #[track_caller]
    fn profile(&self, status: i32, arguments: &[&str]) -> Printed {
        let mut arguments = [self.timing, arguments].concat();
        for default in [["--shell-prefix", "sh> "], ["--post-timeout", "0"], ["--period", "2000"]] {
            if !arguments.contains(&default[0]) {
                arguments.extend(default);
            }
        }
        self.sandbox.profile(status, &arguments)
    }

    /// How many times `work` ran in a phase.
    #[track_caller]
    fn works(&self, phase: &str) -> u64 {
        let stacks = self.sandbox.folded(&format!("run/stack.{phase}.folded"));
        let times = stacks.with("work").total() as f64 / WORK;
        assert_near(times, times.round(), 0.3, phase);
        times.round() as u64
    }
}
