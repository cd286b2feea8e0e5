//! *Timed* figures are the statistics of traced calls, locks, traps and task switches. Each has a
//! name, such as "read p99", by which baselines store it and reports show it.

use std::collections::BTreeMap;
use std::fmt;

use qperf_format::arch::Cause;
use qperf_format::event::EventKind;

use crate::query::{CALL_FIGURES, LOCK_FIGURES, Profile, Selection, TracedCalls, call_label};
use crate::support::number_or_address;

/// One figure of a phase.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimedFigure {
    /// A statistic of a traced function. The label is `read`, or `read(3)` for the calls with key 3.
    Calls { label: String, figure: String },
    /// A statistic of a named lock.
    Lock { lock: String, figure: String },
    /// The number of traps with this cause.
    Traps(Cause),
    /// The number of switches between tasks.
    TaskSwitches,
}

impl TimedFigure {
    pub fn of_calls(function: &str, key: Option<u64>, figure: String) -> Self {
        let label = call_label(function, &key.map(number_or_address).unwrap_or_default());
        Self::Calls { label, figure }
    }

    /// Parses a figure's name in a stored file. This is the inverse of `Display`.
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name.rsplit_once(' ')? {
            ("task", "switches") => Self::TaskSwitches,
            (cause, "traps") => Self::Traps(Cause::named(cause)?),
            (lock, figure) if LOCK_FIGURES.contains(&figure) => {
                Self::Lock { lock: lock.strip_prefix("lock ")?.into(), figure: figure.into() }
            }
            (label, figure) => Self::Calls { label: label.into(), figure: figure.into() },
        })
    }

    /// Whether the figure is a count or a sum, and so is zero, not undefined, in a run without calls.
    pub(super) fn is_sum(&self) -> bool {
        let (Self::Calls { figure, .. } | Self::Lock { figure, .. }) = self else { return true };
        !["min", "median", "p99", "max"].iter().any(|statistic| figure.ends_with(statistic))
    }
}

impl fmt::Display for TimedFigure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Calls { label, figure } => write!(f, "{label} {figure}"),
            Self::Lock { lock, figure } => write!(f, "lock {lock} {figure}"),
            Self::Traps(cause) => write!(f, "{cause} traps"),
            Self::TaskSwitches => f.write_str("task switches"),
        }
    }
}

/// A phase's timed figures, except those that cannot be compared between builds: times on the host's
/// clock, and locks that are known only by their address.
pub(super) fn timed_figures(
    events: &[&Profile],
    selection: Selection,
) -> BTreeMap<TimedFigure, u64> {
    let (profile, mut figures) = (events[0], BTreeMap::new());
    let Some(timings) = profile.timings(selection) else { return figures };
    let is_guest_time = profile.clock_name() == Some("guest");
    for keyed in timings.calls.chunk_by(|a, b| a.function == b.function) {
        let function = keyed[0].function.clone();
        let has_unseen_switches = keyed[0].has_unseen_switches;
        let mut all = TracedCalls { function, has_unseen_switches, ..TracedCalls::default() };
        keyed.iter().for_each(|calls| all.row.merge(&calls.row));
        for calls in keyed.iter().filter(|it| !it.key.is_empty()).chain([&all]) {
            let named = CALL_FIGURES.into_iter().zip(calls.figures());
            let kept = named.filter(|(name, _)| is_guest_time || !name.starts_with("elapsed_"));
            figures.extend(kept.filter_map(|(name, value)| {
                Some((TimedFigure::Calls { label: calls.label(), figure: name.into() }, value?))
            }));
        }
    }
    for lock in timings.locks.iter().filter(|lock| lock.is_named) {
        let key = |name: &str| TimedFigure::Lock { lock: lock.name.clone(), figure: name.into() };
        figures.extend(lock.known_figures().map(|(name, value)| (key(name), value)));
    }
    figures.extend(profile.task_switches(selection).map(|it| (TimedFigure::TaskSwitches, it)));
    let traps = events.iter().find(|it| it.event().kind == EventKind::Trap);
    let counts = traps.into_iter().flat_map(|traps| traps.counts_by_cause(selection));
    figures.extend(counts.map(|(cause, count)| (TimedFigure::Traps(cause), count)));
    figures
}
