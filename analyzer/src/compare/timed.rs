//! The figures of traced calls, locks, traps and switches, each under a name that says what it is.

use std::collections::BTreeMap;

use qperf_format::arch::Cause;
use qperf_format::event::EventKind;

use crate::query::{
    CALL_FIGURES, LOCK_FIGURES, Profile, Selection, Timings, TracedCalls, call_label,
};
use crate::raw::Row;
use crate::support::number_or_address;

/// One figure of a phase.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TimedFigure {
    /// Without a key, it is of all the function's calls.
    Calls {
        function: String,
        key: Option<u64>,
        figure: String,
    },
    Lock {
        lock: String,
        figure: String,
    },
    Traps(Cause),
    TaskSwitches,
}

impl TimedFigure {
    /// What it is called in diffs and baselines.
    pub fn name(&self, phase: &str) -> String {
        match self {
            Self::Calls { function, key, figure } => of_calls(
                &call_label(function, &key.map(number_or_address).unwrap_or_default()),
                figure,
                phase,
            ),
            Self::Lock { lock, figure } => format!("lock {lock} {figure} in {phase}"),
            Self::Traps(cause) => format!("{cause} traps in {phase}"),
            Self::TaskSwitches => format!("task switches in {phase}"),
        }
    }
}

pub(super) fn is_in_phase(name: &str, phase: &str) -> bool {
    name.rsplit_once(" in ").is_some_and(|(_, own)| own == phase)
}

fn of_calls(label: &str, figure: &str, phase: &str) -> String {
    format!("{label} {figure} in {phase}")
}

/// What does not hold from build to build is left out: host time, and locks that are only addresses.
pub(super) fn timed_figures(
    events: &[&Profile],
    selections: &[Selection],
) -> BTreeMap<String, u64> {
    let (profile, mut figures) = (events[0], BTreeMap::new());
    let traps = events.iter().find(|it| it.event().kind == EventKind::Trap);
    for timings @ Timings { selection, .. } in
        selections.iter().filter_map(|&it| profile.timings(it))
    {
        let phase = selection.name();
        figures.extend(call_figures(&timings));
        for lock in timings.locks.iter().filter(|lock| lock.is_named) {
            let name = |figure: &str| {
                TimedFigure::Lock { lock: lock.name.clone(), figure: figure.into() }.name(phase)
            };
            figures.extend(LOCK_FIGURES.map(name).into_iter().zip(lock.figures()));
        }
        figures.extend(
            profile.task_switches(selection).map(|it| (TimedFigure::TaskSwitches.name(phase), it)),
        );
        let counts = traps.into_iter().flat_map(|traps| traps.counts_by_cause(selection));
        figures.extend(counts.map(|(cause, count)| (TimedFigure::Traps(cause).name(phase), count)));
    }
    figures
}

fn call_figures(timings: &Timings) -> Vec<(String, u64)> {
    let (is_guest_time, mut figures) = (timings.profile.clock_name() == Some("guest"), Vec::new());
    for keyed in timings.calls.chunk_by(|a, b| a.function == b.function) {
        let mut all = TracedCalls {
            function: keyed[0].function.clone(),
            key: String::new(),
            row: Row::default(),
        };
        keyed.iter().for_each(|calls| all.row.merge(&calls.row));
        for calls in keyed.iter().filter(|it| !it.key.is_empty()).chain([&all]) {
            let named = CALL_FIGURES.into_iter().zip(calls.figures());
            let kept = named.filter(|(name, _)| is_guest_time || !name.starts_with("elapsed_"));
            figures.extend(kept.filter_map(|(name, value)| {
                Some((of_calls(&calls.label(), name, timings.selection.name()), value?))
            }));
        }
    }
    figures
}
