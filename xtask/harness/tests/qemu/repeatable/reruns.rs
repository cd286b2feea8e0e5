//! Records one guest many times, on a quiet and a busy host, and demands the same files each time.

use std::num::NonZero;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{hint, thread};

use qperf_ci::{QemuRelease, Target};

use crate::support::{Printed, Sandbox, quick_boot, text, tools};

/// The exact counts of every phase are in `hotspots.csv`.
pub const COMPARED: [&str; 4] =
    ["console.log", "stack.workload.folded", "hotspots.csv", "stack.folded"];

#[derive(Clone, Copy)]
pub enum Qemu {
    OnPath,
    Newest,
}

impl Qemu {
    pub fn program(self, target: Target) -> String {
        let program = match self {
            Self::OnPath => tools().qemu(target),
            Self::Newest => tools().qemu_release(QemuRelease::V11_1, target),
        };
        text(&program.unwrap())
    }
}

/// Records `guest.elf` ten times, and leaves the first run in the folder `run`.
#[track_caller]
pub fn assert_guest_repeats(sandbox: &Sandbox, qemu: Qemu, target: Target, flags: &[&str]) {
    let qemu = qemu.program(target);
    let fixed = ["--elf", "guest.elf", "--qemu", &qemu, "--period", "997", "--timeout", "120"];
    assert_repeats(sandbox, 10, &[&fixed, quick_boot(target), flags].concat());
}

/// Records this many runs, and leaves the first in the folder `run`. The later half run all at once,
/// beside a spinning thread for each core.
#[track_caller]
pub fn assert_repeats(sandbox: &Sandbox, runs: usize, flags: &[&str]) {
    let folder = |run| if run == 0 { "run".to_owned() } else { format!("rerun-{run}") };
    let start = |run| {
        let fixed = ["--deterministic", "--exact", "--out", &folder(run)];
        sandbox.command(&[&fixed, flags].concat()).spawn().unwrap()
    };
    let quiet = runs.div_ceil(2);
    let mut outputs = Vec::from_iter((0..quiet).map(|run| start(run).wait_with_output()));
    outputs.extend(on_a_busy_host(|| {
        let started = Vec::from_iter((quiet..runs).map(start));
        Vec::from_iter(started.into_iter().map(|qperf| qperf.wait_with_output()))
    }));

    for (run, output) in outputs.into_iter().enumerate() {
        Printed::expecting(0, output.unwrap());
        for file in COMPARED {
            let [first, later] =
                [0, run].map(|run| sandbox.read(&format!("{}/{file}", folder(run))));
            let difference = first.lines().zip(later.lines()).find(|(first, later)| first != later);
            assert!(first == later, "{file} differs in run {run} of {flags:?}: {difference:#?}");
        }
    }
    assert_eq!(sandbox.json("run/report.json")["phases"][1]["exact"], true, "{flags:?}");
    assert!(sandbox.folded("run/stack.workload.folded").total() > 0, "{flags:?} has no samples");
}

fn on_a_busy_host<T>(work: impl FnOnce() -> T) -> T {
    /// Stops the spinning threads even if the work panics.
    struct Finish<'a>(&'a AtomicBool);
    impl Drop for Finish<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    let is_finished = AtomicBool::new(false);
    thread::scope(|scope| {
        let _finish = Finish(&is_finished);
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(|| {
                while !is_finished.load(Ordering::Relaxed) {
                    hint::spin_loop();
                }
            });
        }
        work()
    })
}

/// In this phase, a function that is one `spin` of this many rounds must have been called this often.
#[track_caller]
pub fn assert_spun(sandbox: &Sandbox, phase: &str, function: &str, calls: u64, rounds: u64) {
    /// The most instructions that a call runs outside its loop.
    const OVERHEAD: u64 = 16;
    assert_eq!(sandbox.hotspots(phase, "entries").get(function), Some(&calls), "{function}");
    let own = sandbox.hotspots(phase, "own")[function];
    assert_eq!(own % calls, 0, "the calls of {function} differ in length, and sum to {own}");
    let in_loop = 2 * rounds;
    assert!((in_loop..in_loop + OVERHEAD).contains(&(own / calls)), "{function} ran {own}");
}
