//! What changed in one phase of one event, function by function.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::Serialize;

use super::change::Change;
use super::figure::Cost;
use super::measurement::{EventFigures, PHASES, PhaseFigures, WHOLE, benchmark_of};
use super::work::{Surroundings, WorkChange};
use crate::output::folded_name;
use crate::query::SymbolStyle;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    Both,
    Added,
    Removed,
}

#[derive(Debug)]
pub struct FunctionChange {
    pub name: String,
    pub presence: Presence,
    pub own: Change,
    pub self_cost: Change,
    pub total: Change,
}

#[derive(Debug)]
pub struct PhaseChange {
    pub name: String,
    pub total: Change,
    /// What the same work now costs, if both sides counted their instructions with their stacks.
    pub work: Option<WorkChange>,
    /// Every function of either side, the largest cause of the total's change first.
    pub functions: Vec<FunctionChange>,
    pub(super) base: PhaseFigures,
    pub(super) new: PhaseFigures,
    /// What one sampled stack weighs on each side, or zero where stacks were counted or that is not known.
    pub(super) periods: [f64; 2],
    pub(super) is_exact: bool,
    /// How the stacks spell names.
    style: SymbolStyle,
}

impl FunctionChange {
    /// Whether the function's stacks can be trusted to show its change. Stacks come from the first
    /// run only, so they cannot if the change is within the spread between runs.
    pub(super) fn is_steady(&self) -> bool {
        self.total.schedule_error == 0 || self.total.is_significant()
    }
}

fn surroundings(phase: &str, events: [&EventFigures; 2]) -> Surroundings {
    let own = events.map(|it| &it.phases[phase]);
    let differs =
        |name: &str| !events.iter().map(|it| Some(it.phases.get(name)?.total.mean())).all_equal();
    let bound = own.iter().map(|it| it.error).fold(0, u64::saturating_add);
    if benchmark_of(phase).is_none() {
        let others = PHASES.iter().filter(|&&name| name != phase && name != WHOLE);
        let others =
            others.flat_map(|&name| events.into_iter().filter_map(move |it| it.phases.get(name)));
        let elsewhere = others.flat_map(|it| it.functions.keys().cloned()).collect();
        return Surroundings {
            bound,
            has_shifted: phase != "boot" && differs("boot"),
            elsewhere,
            repeats: 0,
        };
    }
    let cost = |figures: &PhaseFigures, name: &str| {
        figures.functions.get(name).map_or(0, |it| it[Cost::Total as usize].mean())
    };
    let runs_elsewhere = |name: &&String| {
        events
            .iter()
            .zip(own)
            .any(|(event, own)| cost(&event.phases[WHOLE], name) > cost(own, name))
    };
    let elsewhere =
        own.iter().flat_map(|it| it.functions.keys()).filter(runs_elsewhere).cloned().collect();
    // A change in anything that ran before a benchmark moves its start.
    let outside = events
        .iter()
        .zip(own)
        .map(|(event, own)| event.phases[WHOLE].total.mean().abs_diff(own.total.mean()));
    Surroundings {
        bound,
        has_shifted: !outside.into_iter().all_equal(),
        elsewhere,
        repeats: own[1].repeats,
    }
}

impl PhaseChange {
    /// Compares a phase that both sides have. With `normalize`, the base is scaled to the new total.
    pub(super) fn new(
        name: &str,
        events: [&EventFigures; 2],
        normalize: bool,
        style: SymbolStyle,
    ) -> Option<Self> {
        let (base, new) = (events[0].phases.get(name)?, events[1].phases.get(name)?);
        let [old, now] = events.map(|event| event.method.as_ref());
        let ratio = new.total.mean() as f64 / base.total.mean().max(1) as f64;
        let scale = if normalize { ratio } else { 1.0 };
        let total = Change::between(base.total_figure(old).scaled(scale), new.total_figure(now));
        let names: BTreeSet<_> = base.functions.keys().chain(new.functions.keys()).collect();
        let compare = |name: &String| {
            let [own, self_cost, total] = [Cost::Own, Cost::Itself, Cost::Total].map(|cost| {
                let before = base.function_figure(name, cost, old).scaled(scale);
                Change::between(before, new.function_figure(name, cost, now))
            });
            let presence = match [base, new].map(|side| side.functions.contains_key(name)) {
                _ if !own.is_significant() && !total.is_significant() => Presence::Both,
                [false, _] => Presence::Added,
                [_, false] => Presence::Removed,
                _ => Presence::Both,
            };
            FunctionChange { name: name.clone(), presence, own, self_cost, total }
        };
        let mut functions: Vec<_> = names.into_iter().map(compare).collect();
        // Calls are not scaled, so a comparison of shares says nothing of work.
        let work = base.work.as_ref().zip(new.work.as_ref()).filter(|_| !normalize);
        let work = work.map(|it| WorkChange::new(it.into(), &surroundings(name, events)));
        // If the total's change is within the spread between runs, the functions give the direction.
        let trend = match total.is_significant() || total.schedule_error == 0 {
            true => total.delta(),
            false => functions.iter().map(|function| firm_delta(function.own)).sum(),
        };
        let trend = work.as_ref().map(|it| it.work.delta()).filter(|&it| it != 0).unwrap_or(trend);
        let direction = if trend < 0 { 1 } else { -1 };
        functions.sort_by_key(|function| {
            (!function.own.is_significant(), direction * firm_delta(function.own))
        });
        let [old_period, period] = [old, now]
            .map(|it| it.filter(|it| !it.counted_stacks).map_or(0.0, |it| it.period as f64));
        let (periods, is_exact) = ([old_period * scale, period], now.is_some_and(|it| it.exact));
        let (mut base, new) = (base.clone(), new.clone());
        base.scale_details(scale);
        Some(Self {
            name: name.into(),
            total,
            work,
            functions,
            base,
            new,
            periods,
            is_exact,
            style,
        })
    }

    /// The change that a limit on growth holds: that of the work if it is known, and else the total's.
    pub fn judged(&self) -> Change {
        self.work.as_ref().map_or(self.total, |it| it.work)
    }

    /// What a unit cost on each side, as in "10.04 → 10.09 per byte", if the phase has an amount.
    pub fn per_unit(&self) -> Option<String> {
        let (base, new) = self.base.units.as_ref().zip(self.new.units.as_ref())?;
        Some(format!(
            "{} → {} per {}",
            base.text_of(self.total.base),
            new.text_of(self.total.new),
            new.singular()
        ))
    }

    /// The phase's change in words. That of the work stands for the total's where the two differ.
    pub fn headline(&self) -> String {
        match self.distinct_work() {
            Some(it) => format!("{} for the same work", it.work.describe_with_error()),
            None => self.total.describe_with_error(),
        }
    }

    /// The phase's rows in a table: its total, and if `is_detailed`, its work and its waiting.
    pub fn rows(&self, is_detailed: bool) -> Vec<(String, Change)> {
        let parts = self.distinct_work().filter(|_| is_detailed).into_iter();
        let parts =
            parts.flat_map(|it| [("same work".into(), it.work), ("waiting".into(), it.waiting)]);
        [(self.name.clone(), self.total)].into_iter().chain(parts).collect()
    }

    fn distinct_work(&self) -> Option<&WorkChange> {
        self.work
            .as_ref()
            .filter(|it| (it.work.base, it.work.new) != (self.total.base, self.total.new))
    }

    /// The *causes*: the functions whose own cost changed significantly, in the order of `functions`.
    pub fn all_causes(&self) -> impl Iterator<Item = &FunctionChange> {
        self.functions.iter().filter(|function| function.own.is_significant())
    }

    /// Up to `count` causes, in order: the first, and those that changed most in either direction.
    pub fn causes(&self, count: usize) -> Vec<&FunctionChange> {
        let all = self.all_causes().enumerate();
        let by_size = all.sorted_by_key(|&(index, it)| (index > 0, -firm_delta(it.own).abs()));
        by_size.take(count).sorted_by_key(|&(index, _)| index).map(|(_, it)| it).collect()
    }

    /// A function's name as the stacks have it.
    pub(super) fn frame_name(&self, function: &str) -> String {
        folded_name(&self.style.apply(function))
    }
}

/// The part of a change beyond the spread between runs. Ranking by it keeps a function that swings
/// widely from coming before one that surely changed.
fn firm_delta(change: Change) -> i128 {
    change.beyond(change.schedule_error)
}
