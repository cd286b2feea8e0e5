//! Decides which limits apply to a run: the case's own, the default ones, and those of the base.

use itertools::Itertools;
use qperf_analyzer::internal::compare::{
    Cost, Flaw, Key, Measurement, MemoryFigure, WHOLE, benchmark_phase,
};
use qperf_analyzer::internal::run::{GuestEnd, RUN_UNIT, Trigger, Units, glob};
use qperf_analyzer::internal::text::nearest;

use super::finding::Finding;
use crate::job::{Bounds, Limit};

/// The percentage by which a total may grow if the case has no limit on it.
const DEFAULT_PERCENT: f64 = 0.1;

/// Where a comparison's limits come from.
#[derive(Clone, Copy)]
pub enum Terms<'a> {
    /// The case's limits, against a baseline that the user can save again.
    Baseline(&'a [Limit]),
    /// The case's limits against a base commit, then the base's own limits, which are enforced too.
    Commit(&'a [Limit], Option<&'a [Limit]>),
    /// Each total that has a default limit may grow by this percentage.
    Growth(f64),
}

/// A limit whose figure has been found in the run.
#[derive(Clone)]
pub struct AppliedLimit {
    /// The limit, with the key under which the run has its figure.
    pub rule: Limit,
    /// The amount of the figure's phase, for one unit of which the limit's bounds are.
    pub units: Option<Units>,
    /// The figure may not fall by more than half, which is more often skipped work than a gain.
    pub forbids_halving: bool,
    /// Only the base's config has the limit.
    pub is_dropped: bool,
}

impl Terms<'_> {
    /// Each limit, or the reason why it cannot apply to the run.
    pub(super) fn limits(
        self,
        base: Option<&Measurement>,
        run: &Measurement,
    ) -> Vec<Result<AppliedLimit, Finding>> {
        let held = &held_totals(base, run);
        let with_defaults = |limits, run| {
            let mut all = with_defaults(limits, held, run);
            let is_free = |key: &&Key| all.iter().flatten().all(|it| it.rule.key != **key);
            let leaks = steady_leaks(base, run).filter(is_free).cloned().collect_vec();
            let bounds = Bounds { absolute: Some(0.0), ..Bounds::default() };
            all.extend(
                leaks.into_iter().map(|key| Ok(AppliedLimit::new(Limit { key, bounds }, run))),
            );
            all
        };
        let (mut all, of_base) = match self {
            Self::Growth(percent) => {
                return held
                    .iter()
                    .map(|key| Ok(AppliedLimit::of_growth(key, percent, run)))
                    .collect();
            }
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
    fn new(rule: Limit, run: &Measurement) -> Self {
        Self {
            units: run.units(&rule.key).filter(|_| rule.key.memory().is_none()).cloned(),
            rule,
            forbids_halving: false,
            is_dropped: false,
        }
    }

    fn of_growth(key: &Key, percent: f64, run: &Measurement) -> Self {
        Self::new(Limit::of_growth(key.clone(), percent), run)
    }

    /// The bounds on the whole figure.
    pub fn bounds(&self) -> Bounds {
        self.rule.bounds.times(self.units.as_ref().map_or(1, |it| it.amount))
    }
}

/// The totals that have a limit by default: in each event, the main phase and each benchmark.
pub(super) fn held_totals(base: Option<&Measurement>, run: &Measurement) -> Vec<Key> {
    let holds_main = run.benchmark_names().next().is_none() || has_workload_beside_suite(base, run);
    let of_event = run.events.iter().flat_map(|event| {
        let benchmarks =
            event.benchmarks().map(|(name, _)| event.main_key().in_phase(&benchmark_phase(name)));
        holds_main.then(|| event.main_key()).into_iter().chain(benchmarks)
    });
    of_event.collect()
}

/// The leaks of the workload and of each benchmark, which by default may not grow. Leaks that vary with
/// the timing have no default, as they are mostly caches and deferred releases. Nor have those of a whole
/// run, which include all that boot has allocated.
fn steady_leaks<'a>(
    base: Option<&'a Measurement>,
    run: &'a Measurement,
) -> impl Iterator<Item = &'a Key> {
    run.memory_keys().filter(move |key| {
        let is_steady =
            |side: &Measurement| side.scalars.get(key).is_some_and(|it| it.deviation() == 0);
        let has_same_amount = |base: &Measurement| {
            let phase = key.phase().unwrap_or_default();
            [base, run]
                .map(|side| side.events[0].phases.get(phase).map(|it| (&it.units, it.repeats)))
                .iter()
                .all_equal()
        };
        key.memory() == Some(MemoryFigure::Leaks)
            && key.phase() != Some(WHOLE)
            && is_steady(run)
            && base.is_some_and(|base| is_steady(base) && has_same_amount(base))
    })
}

/// Whether the main phase of a run with benchmarks is something to judge. Without a start it is boot and
/// the test runner, and with other benchmarks or amounts than the base's it is other work. Under
/// `--stop-after` its total only follows the time.
fn has_workload_beside_suite(base: Option<&Measurement>, run: &Measurement) -> bool {
    let amounts = |side: &Measurement| {
        let is_divided = side.events[0].main().units.is_some();
        let own = side.events[0].benchmarks().map(|(name, it)| {
            (name.to_owned(), it.units.clone().filter(|it| !is_divided && it.unit != RUN_UNIT))
        });
        own.collect_vec()
    };
    let has_start = run.conditions().is_some_and(|it| {
        it.start.is_some() && it.workloads.is_empty() && !matches!(it.stop, Some(Trigger::Time(_)))
    });
    let is_alike =
        base.map(amounts).is_none_or(|before| before.is_empty() || before == amounts(run));
    is_alike && (has_start || run.flaws().any(|flaw| *flaw == Flaw::OnlyPrints))
}

/// Applies `limits` to the run, and adds a default limit on each `held` total that they leave unbounded.
fn with_defaults(
    limits: &[Limit],
    held: &[Key],
    run: &Measurement,
) -> Vec<Result<AppliedLimit, Finding>> {
    // In a suite, a percentage that names no phase and no benchmark takes the default limits' place.
    let has_suite = run.benchmark_names().next().is_some();
    let is_general = |it: &&Limit| {
        has_suite
            && matches!(it.key, Key::Total { .. })
            && it.key.phase().is_none()
            && it.bounds.is_relative()
    };
    let (general, specific): (Vec<_>, Vec<_>) = limits.iter().partition(is_general);
    let mut all = Vec::from_iter(specific.into_iter().flat_map(|limit| apply(limit, run)));
    let bounds_on = |all: &[Result<AppliedLimit, Finding>], key: &Key| {
        let rules = all.iter().flatten().map(|it| &it.rule);
        rules.filter(|rule| rule.key == *key).map(|rule| rule.bounds).collect_vec()
    };
    // A default gives way to any limit of the case's own on the same figure's growth.
    let is_free = |all: &[_], key: &Key| {
        bounds_on(all, key).iter().all(|it| it.relative.or(it.absolute).or(it.max).is_none())
    };
    let free = held.iter().filter(|key| is_free(&all, key)).collect_vec();
    for Limit { key, bounds } in general {
        match run.event(key.event()) {
            Ok(event) => {
                all.extend(free.iter().filter(|it| it.event() == Some(event.name())).map(|&key| {
                    Ok(AppliedLimit::new(Limit { key: key.clone(), bounds: *bounds }, run))
                }))
            }
            Err(error) => all.push(Err(Finding::Failed(error.into()))),
        }
    }
    let (main, mut defaults) = (run.events[0].main_key(), held.to_vec());
    // These flaws show that work falls outside the workload, where it must not grow unseen.
    for (telltale, phase) in [(Flaw::OnlyPrints, "boot"), (Flaw::Restarted, "post")] {
        let key = main.in_phase(phase);
        if run.flaws().any(|flaw| *flaw == telltale)
            && run.figure(&key).is_some()
            && held.contains(&main)
        {
            defaults.push(key);
        }
    }
    defaults.retain(|key| is_free(&all, key));
    all.splice(
        ..0,
        defaults.iter().map(|key| Ok(AppliedLimit::of_growth(key, DEFAULT_PERCENT, run))),
    );
    for key in held.iter().filter(|key| key.event() == main.event()) {
        let has_floor = bounds_on(&all, key).iter().any(|it| it.shrink.or(it.min).is_some());
        if let Some(first) = all.iter_mut().flatten().find(|it| it.rule.key == *key) {
            first.forbids_halving = !has_floor;
        }
    }
    all.into_iter().map(|limit| refuse_meaningless(limit?, run)).collect()
}

/// Finds a limit's figure, or if it names benchmarks or tasks, that figure in each of them that has it.
fn apply(Limit { key, bounds }: &Limit, run: &Measurement) -> Vec<Result<AppliedLimit, Finding>> {
    let event = match run.event(key.event()) {
        Ok(event) => event,
        Err(error) => return vec![Err(Finding::Failed(error.into()))],
    };
    let key = key.in_event(event.name()).in_phase(key.phase().unwrap_or(event.main_phase()));
    let find = |key: Key| match run.find(&key) {
        Ok(key) => Ok(AppliedLimit::new(Limit { key, bounds: *bounds }, run)),
        Err(near) => Err(Finding::Missing { key, near }),
    };
    if let Key::Memory { figure, subject } = &key
        && figure.is_of_stack()
    {
        let pattern = glob(subject);
        let is_meant = |it: &&Key| matches!(it, Key::Memory { figure: own, subject } if own == figure && pattern.is_match(subject));
        let found = run.scalars.keys().filter(is_meant).cloned().map(find).collect_vec();
        return if found.is_empty() { vec![find(key)] } else { found };
    }
    let Some(pattern) = key.benchmark().map(glob) else { return vec![find(key)] };
    let names = run.benchmark_names().filter(|name| pattern.is_match(name));
    let (found, missing): (Vec<_>, Vec<_>) =
        names.map(|name| find(key.in_phase(&benchmark_phase(name)))).partition(Result::is_ok);
    if !found.is_empty() {
        return found;
    }
    let near = nearest(key.benchmark().unwrap_or_default(), run.benchmark_names())
        .into_iter()
        .map(String::from)
        .collect();
    let unmatched = Finding::Missing {
        key: Key::Total {
            event: event.name().into(),
            phase: key.phase().unwrap_or_default().into(),
        },
        near,
    };
    vec![missing.into_iter().next().unwrap_or(Err(unmatched))]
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
