//! Decides which limits apply to a run: the case's own, the default ones, and those of the base.

use itertools::Itertools;
use qperf_analyzer::internal::compare::{Cost, Flaw, Key, Measurement, WHOLE};
use qperf_analyzer::internal::run::GuestEnd;

use super::finding::Finding;
use crate::job::Limit;

/// The percentage by which a total may grow if the case has no limit on it.
const DEFAULT_PERCENT: f64 = 0.1;

/// Where a comparison's limits come from.
#[derive(Clone, Copy)]
pub enum Terms<'a> {
    /// The case's limits, against a baseline that the user can save again.
    Baseline(&'a [Limit]),
    /// The case's limits against a base commit, then the base's own limits, which are enforced too.
    Commit(&'a [Limit], Option<&'a [Limit]>),
    /// Each event's total may grow by this percentage.
    Growth(f64),
}

/// A limit whose figure has been found in the run.
#[derive(Clone)]
pub struct AppliedLimit {
    /// The limit, with the key under which the run has its figure.
    pub rule: Limit,
    /// The figure may not fall by more than half, which is more often skipped work than a gain.
    pub forbids_halving: bool,
    /// Only the base's config has the limit.
    pub is_dropped: bool,
}

impl Terms<'_> {
    /// Each limit, or the reason why it cannot apply to the run.
    pub(super) fn limits(self, run: &Measurement) -> Vec<Result<AppliedLimit, Finding>> {
        let (mut all, of_base) = match self {
            Self::Growth(percent) => return on_each_total(run, percent).map(Ok).collect(),
            Self::Commit(own, Some(of_base)) if own != of_base => {
                (with_defaults(own, run), with_defaults(of_base, run))
            }
            Self::Baseline(own) | Self::Commit(own, _) => return with_defaults(own, run),
        };
        for limit in of_base {
            match limit {
                Ok(old) => match all.iter_mut().flatten().find(|it| it.rule == old.rule) {
                    Some(same) => same.forbids_halving |= old.forbids_halving,
                    None => all.push(Ok(AppliedLimit { is_dropped: true, ..old })),
                },
                // A function that is gone or renamed costs nothing, and the total has its work.
                Err(Finding::Missing { key: Key::Function { .. }, .. }) => {}
                Err(finding) => all.push(Err(finding.of_dropped())),
            }
        }
        all
    }
}

impl AppliedLimit {
    fn new(rule: Limit) -> Self {
        Self { rule, forbids_halving: false, is_dropped: false }
    }
}

/// A limit on the growth of each event's main phase.
fn on_each_total(run: &Measurement, percent: f64) -> impl Iterator<Item = AppliedLimit> {
    let totals = run.events.iter().map(|event| event.main_key());
    totals.map(move |key| AppliedLimit::new(Limit::of_growth(key, percent)))
}

/// Applies `limits` to the run, and adds a default limit on each total that they leave unbounded.
fn with_defaults(limits: &[Limit], run: &Measurement) -> Vec<Result<AppliedLimit, Finding>> {
    let mut all = Vec::from_iter(limits.iter().map(|limit| apply(limit, run)));
    let bounds_on = |key: &Key| {
        let rules = all.iter().flatten().map(|it| &it.rule);
        rules.filter(|rule| rule.key == *key).map(|rule| rule.bounds).collect_vec()
    };
    let mut defaults = Vec::from_iter(on_each_total(run, DEFAULT_PERCENT));
    let main = run.events[0].main_key();
    // These flaws show that work falls outside the workload, where it must not grow unseen.
    for (telltale, phase) in [(Flaw::OnlyPrints, "boot"), (Flaw::Restarted, "post")] {
        let key = main.in_phase(phase);
        if run.flaws().any(|flaw| *flaw == telltale) && run.figure(&key).is_some() {
            defaults.push(AppliedLimit::new(Limit::of_growth(key, DEFAULT_PERCENT)));
        }
    }
    // A default gives way to any limit of the case's own on the same figure's growth.
    defaults.retain(|default| {
        let own = bounds_on(&default.rule.key);
        own.iter().all(|it| it.relative.is_none() && it.absolute.or(it.max).is_none())
    });
    let has_floor = bounds_on(&main).iter().any(|it| it.shrink.is_some() || it.min.is_some());
    all.splice(..0, defaults.into_iter().map(Ok));
    if let Some(first) = all.iter_mut().flatten().find(|it| it.rule.key == main) {
        first.forbids_halving = !has_floor;
    }
    all.into_iter().map(|limit| refuse_meaningless(limit?, run)).collect()
}

fn apply(Limit { key, bounds }: &Limit, run: &Measurement) -> Result<AppliedLimit, Finding> {
    let event = run.event(key.event()).map_err(|error| Finding::Failed(error.into()))?;
    let key = key.in_event(event.name()).in_phase(key.phase().unwrap_or(event.main_phase()));
    let found = run.find(&key).map_err(|near| Finding::Missing { key, near })?;
    Ok(AppliedLimit::new(Limit { key: found, bounds: *bounds }))
}

/// Refuses a limit on a figure that is wrong, that is always zero, or that a timeout decides.
fn refuse_meaningless(limit: AppliedLimit, run: &Measurement) -> Result<AppliedLimit, Finding> {
    let key = &limit.rule.key;
    let has_post = run.events[0].phases.contains_key("post");
    let covers_post = key.phase().is_some_and(|it| it == "post" || it == WHOLE && has_post);
    let never_ends = run.conditions().is_some_and(|it| it.end == GuestEnd::Running);
    let is_zero = run.figure(key).is_some_and(|it| it.value == 0);
    match (key, run.flaws().find(|flaw| matches!(flaw, Flaw::Mistimed(_)))) {
        (Key::Timed { .. }, Some(flaw)) => Err(Finding::Flawed(flaw.clone())),
        (Key::Function { cost: Cost::Own, .. }, _) if is_zero => {
            Err(Finding::NoOwnCost(run.name_of(key)))
        }
        (Key::Total { .. }, _) if covers_post && never_ends => {
            Err(Finding::OpenEnded(run.name_of(key)))
        }
        _ => Ok(limit),
    }
}
