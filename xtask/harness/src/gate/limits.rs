//! Finds the figure that each limit is on, and adds the limits that hold unless a case says otherwise.

use std::ops::RangeInclusive;

use qperf_analyzer::internal::compare::{Cost, Flaw, Key, Measurement, WHOLE};
use qperf_analyzer::internal::run::GuestEnd;

use super::finding::Finding;
use crate::job::Limit;

/// The most by which a total may grow, where no limit says.
const DEFAULT_PERCENT: f64 = 0.1;

/// A limit, with the key of its figure.
#[derive(Clone, Debug)]
pub struct Held {
    pub key: Key,
    pub limit: Limit,
    /// The figure may not fall by more than half.
    pub guards_fall: bool,
    /// Only the base's config has the limit.
    pub is_dropped: bool,
}

impl Held {
    /// A limit on the growth of each event's workload, or else of its whole run.
    pub fn on_each_total(run: &Measurement, percent: f64) -> Vec<Self> {
        let limit = Limit { relative: Some(percent), ..Limit::default() };
        run.events.iter().map(|event| Self::new(event.main_key(), &limit)).collect()
    }

    fn new(key: Key, limit: &Limit) -> Self {
        Self { key, limit: limit.clone(), guards_fall: false, is_dropped: false }
    }

    /// The values that `min` and `max` allow.
    pub fn range(&self) -> RangeInclusive<u64> {
        self.limit.min.unwrap_or(0)..=self.limit.max.unwrap_or(u64::MAX)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        let bounds = |it: &Limit| (it.relative, it.absolute, it.max, it.min, it.shrink);
        self.key == other.key && bounds(&self.limit) == bounds(&other.limit)
    }
}

/// A case's limits on a run, or for each that cannot hold there, the reason.
pub fn held(limits: &[Limit], run: &Measurement) -> Vec<Result<Held, Finding>> {
    let mut all = Vec::from_iter(limits.iter().map(|it| Ok(Held::new(key_of(it, run)?, it))));
    let bounds = |key: &Key| {
        all.iter().flatten().filter(|it| it.key == *key).map(|it| &it.limit).collect::<Vec<_>>()
    };
    let mut defaults = Held::on_each_total(run, DEFAULT_PERCENT);
    let main = defaults[0].clone();
    // Work that falls outside the workload must not grow there unseen.
    for (sign, phase) in [(Flaw::OnlyPrints, "boot"), (Flaw::Restarted, "post")] {
        let key = main.key.in_phase(phase);
        let has_work = flaws(run).any(|flaw| *flaw == sign) && run.figure(&key).is_some();
        defaults.extend(has_work.then(|| Held { key, ..main.clone() }));
    }
    defaults.retain(|default| {
        bounds(&default.key)
            .iter()
            .all(|it| it.relative.is_none() && it.absolute.or(it.max).is_none())
    });
    let has_floor = bounds(&main.key).iter().any(|it| it.shrink.is_some() || it.min.is_some());
    all.splice(..0, defaults.into_iter().map(Ok));
    if let Some(first) = all.iter_mut().flatten().find(|it| it.key == main.key) {
        first.guards_fall = !has_floor;
    }
    all.into_iter().map(|held| held.and_then(|it| usable(it, run))).collect()
}

pub fn flaws(run: &Measurement) -> impl Iterator<Item = &Flaw> {
    run.runs.iter().flat_map(|run| &run.flaws)
}

fn key_of(limit: &Limit, run: &Measurement) -> Result<Key, Finding> {
    let event = run.event(limit.event.as_deref()).map_err(|it| Finding::Failed(it.into()))?;
    let phase = limit.phase.clone().unwrap_or(event.main_phase().into());
    let (event, cost) = (event.name().into(), limit.cost);
    let key = match limit.clone() {
        Limit { metric: Some(name), .. } => Key::Metric(name),
        Limit { timed: Some(figure), .. } => Key::Timed { figure, phase },
        Limit { function: Some(name), .. } => Key::Function { event, phase, name, cost },
        _ => Key::Total { event, phase },
    };
    run.find(&key).map_err(|near| Finding::Missing { key, near })
}

fn usable(held: Held, run: &Measurement) -> Result<Held, Finding> {
    let key = held.key.clone();
    let has_post = run.events[0].phases.contains_key("post");
    let covers_post = key.phase().is_some_and(|it| it == "post" || it == WHOLE && has_post);
    let runs_on = run.conditions().is_some_and(|it| it.end == GuestEnd::Running);
    let mistimed = flaws(run).find(|flaw| matches!(flaw, Flaw::Mistimed(_)));
    match (&key, mistimed) {
        (Key::Timed { .. }, Some(flaw)) => Err(Finding::Flawed(flaw.clone())),
        (Key::Function { cost: Cost::Own, .. }, _)
            if run.figure(&key).is_some_and(|it| it.value == 0) =>
        {
            Err(Finding::NoOwnCost(key))
        }
        (Key::Total { .. }, _) if covers_post && runs_on => Err(Finding::OpenEnded(key)),
        _ => Ok(held),
    }
}
