//! *Scalars* are the figures that belong to no event, such as the guest's metrics and traced calls.

use std::collections::BTreeMap;

use super::figure::{Key, Series};
use super::timed::TimedFigure;

pub type Scalars = BTreeMap<Key, Series>;

/// Stored files have three tables of scalars by name: the metrics, the timed figures, and memory.
pub(super) type Tables<T> = [BTreeMap<String, T>; 3];

/// Adds the run that follows `count` others. A run that lacks a sum, such as a number of calls,
/// counts as zero. A run that lacks any other figure, such as a median, is left out of its series.
pub(super) fn add_run(all: &mut Scalars, count: usize, next: &Scalars) {
    next.keys().for_each(|key| _ = all.entry(key.clone()).or_default());
    for (key, series) in all {
        let value = next.get(key).map(Series::mean);
        match key {
            Key::Timed { figure, .. } if figure.is_sum() => {
                series.push_at(count, value.unwrap_or(0));
            }
            _ => value.into_iter().for_each(|value| series.push_at(0, value)),
        }
    }
}

/// The inverse of [`tables`]. Gives `None` if a name is not that of a figure.
pub(super) fn of_tables([metrics, timed, memory]: Tables<Series>) -> Option<Scalars> {
    let metrics = metrics.into_iter().map(|(name, series)| Some((Key::Metric(name), series)));
    let timed = timed.into_iter().map(|(name, series)| {
        let (figure, phase) = name.rsplit_once(" in ")?;
        Some((Key::Timed { figure: TimedFigure::named(figure)?, phase: phase.into() }, series))
    });
    let memory = memory.into_iter().map(|(name, series)| Some((Key::of_memory(&name)?, series)));
    metrics.chain(timed).chain(memory).collect()
}

pub(super) fn tables<'a, T>(entries: impl Iterator<Item = (&'a Key, T)>) -> Tables<T> {
    let [mut metrics, mut timed, mut memory] = Tables::default();
    for (key, value) in entries {
        match key {
            Key::Metric(name) => metrics.insert(name.clone(), value),
            Key::Memory { .. } => memory.insert(key.name(""), value),
            _ => timed.insert(key.name(""), value),
        };
    }
    [metrics, timed, memory]
}
