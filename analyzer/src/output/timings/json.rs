//! Writes traced calls and locks into `report.json`.

use indexmap::IndexMap;
use serde::Serialize;

use crate::output::overview::seconds;
use crate::query::{CALL_FIGURES, Profile, Timings};
use crate::raw::SlowSpan;

/// The report lists this many of the busiest locks. `locks.csv` has them all.
const LOCKS_LISTED: usize = 100;

#[derive(Serialize)]
pub struct Timed {
    /// The clock that the times are of: "guest" or "host".
    clock: &'static str,
    calls: Vec<Calls>,
    locks: Vec<Lock>,
}

#[derive(Serialize)]
struct Calls {
    phase: &'static str,
    function: String,
    key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    handler: Option<String>,
    #[serde(flatten)]
    figures: IndexMap<&'static str, Option<u64>>,
    slowest: Vec<Call>,
}

#[derive(Serialize)]
struct Lock {
    phase: &'static str,
    lock: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    taken_by: Option<String>,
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
        let (clock, mut calls, mut locks) = (profile.clock_name()?, Vec::new(), Vec::new());
        for timings in profile.all_timings() {
            let phase = timings.selection.name();
            let call = |slow| Call::of(timings, slow);
            calls.extend(timings.calls.iter().map(|calls| Calls {
                phase,
                function: calls.function.clone(),
                key: Some(calls.key.clone()).filter(|key| !key.is_empty()),
                handler: calls.handler.clone(),
                figures: CALL_FIGURES.into_iter().zip(calls.figures()).collect(),
                slowest: calls.row.all_slowest().map(call).collect(),
            }));
            locks.extend(timings.locks.iter().take(LOCKS_LISTED).map(|lock| Lock {
                phase,
                lock: lock.name.clone(),
                taken_by: lock.taken_by.clone(),
                figures: lock.known_figures().collect(),
                longest_waits: lock.wait.slowest[0].iter().map(call).collect(),
                longest_holds: lock.hold.slowest[0].iter().map(call).collect(),
            }));
        }
        Some(Self { clock, calls, locks })
    }
}

impl Call {
    fn of(timings: &Timings, slow: &SlowSpan) -> Self {
        Self {
            instructions: slow.instructions,
            elapsed: slow.elapsed_nanos,
            start: slow.start_nanos,
            seconds: seconds(slow.moment.micros),
            console_offset: slow.moment.console,
            console_line: timings.console_line(slow),
            cpu: slow.cpu,
            task: timings.task(slow),
            stack: timings.stack(slow),
        }
    }
}
