//! Their part of `report.json`.

use indexmap::IndexMap;
use serde::Serialize;

use crate::output::overview::seconds;
use crate::query::{CALL_FIGURES, LOCK_FIGURES, LockUse, Profile, Timings, TracedCalls};
use crate::raw::Slow;

/// `locks.csv` has the rest.
const LOCKS_LISTED: usize = 100;

#[derive(Serialize)]
pub struct Timed {
    /// Whose nanoseconds the times are: the guest's or the host's.
    clock: &'static str,
    calls: Vec<Calls>,
    locks: Vec<Lock>,
}

#[derive(Serialize)]
struct Calls {
    phase: &'static str,
    function: String,
    key: Option<String>,
    #[serde(flatten)]
    figures: IndexMap<&'static str, Option<u64>>,
    slowest: Vec<Call>,
}

#[derive(Serialize)]
struct Lock {
    phase: &'static str,
    lock: String,
    #[serde(flatten)]
    figures: IndexMap<&'static str, u64>,
    longest_waits: Vec<Call>,
    longest_holds: Vec<Call>,
}

#[derive(Serialize)]
struct Call {
    instructions: u64,
    elapsed: u64,
    start: u64,
    seconds: f64,
    console_offset: u64,
    console_line: u64,
    cpu: Option<u32>,
    task: Option<String>,
    stack: Vec<String>,
}

impl Timed {
    pub fn of(profile: &Profile) -> Option<Self> {
        let (clock, all) = (profile.clock_name()?, profile.all_timings());
        let calls =
            all.iter().flat_map(|timings| timings.calls.iter().map(|it| Calls::of(timings, it)));
        let locks = all.iter().flat_map(|timings| {
            timings.locks.iter().take(LOCKS_LISTED).map(|it| Lock::of(timings, it))
        });
        Some(Self { clock, calls: calls.collect(), locks: locks.collect() })
    }
}

impl Calls {
    fn of(timings: &Timings, calls: &TracedCalls) -> Self {
        Self {
            phase: timings.selection.name(),
            function: calls.function.clone(),
            key: Some(calls.key.clone()).filter(|key| !key.is_empty()),
            figures: CALL_FIGURES.into_iter().zip(calls.figures()).collect(),
            slowest: calls.row.all_slowest().map(|slow| Call::of(timings, slow)).collect(),
        }
    }
}

impl Lock {
    fn of(timings: &Timings, lock: &LockUse) -> Self {
        let [longest_waits, longest_holds] = [&lock.wait, &lock.hold]
            .map(|row| row.slowest[0].iter().map(|slow| Call::of(timings, slow)).collect());
        let figures = LOCK_FIGURES.into_iter().zip(lock.figures()).collect();
        Self {
            phase: timings.selection.name(),
            lock: lock.name.clone(),
            figures,
            longest_waits,
            longest_holds,
        }
    }
}

impl Call {
    fn of(timings: &Timings, slow: &Slow) -> Self {
        Self {
            instructions: slow.instructions,
            elapsed: slow.elapsed_nanos,
            start: slow.start_nanos,
            seconds: seconds(slow.moment.micros),
            console_offset: slow.moment.console,
            console_line: timings.console_line(slow),
            cpu: slow.cpu,
            task: timings.task(slow),
            stack: timings.stack(slow).into_iter().map(String::from).collect(),
        }
    }
}
