//! Rules on one figure under one limit. The rules apply to every kind of figure, and touch no file
//! or process. The *parts* of a total are its functions' own costs; other figures have no parts.

use std::collections::BTreeSet;

use qperf_analyzer::internal::compare::{Change, Key, Measurement, WORKLOAD};

use super::judgement::{Judgement, Ruling, UneditedFunction};
use super::limits::AppliedLimit;

/// A function's fall counts as cancelled by growth elsewhere if the total changed by less than the
/// fall divided by this ratio.
const BALANCE_RATIO: i128 = 20;
/// A function calls real work if its callees cost over a tenth of the total.
const WORK_RATIO: u64 = 10;
/// The largest change, in percent of the total, that one more timer interrupt is taken to explain.
pub const MAX_SHIFT_PERCENT: f64 = 1.0;

type Part = (Key, Change);

/// A base and a change that are fit to be compared.
pub struct Sides<'a> {
    pub base: &'a Measurement,
    pub new: &'a Measurement,
    /// The main phase was counted exactly, and every function that the base lists has the same count.
    are_identical: bool,
}

/// Rules on the figure that `limit` names, or gives `None` if a side lacks it. Without `sides` there
/// is no base, so only `min` and `max` apply.
pub fn judge(limit: AppliedLimit, sides: Option<&Sides>, new: &Measurement) -> Option<Judgement> {
    let (key, bounds) = (&limit.rule.key, limit.rule.bounds);
    let before = sides.map_or(new, |sides| sides.base).figure(key)?;
    let mut change = Change::between(before, new.figure(key)?);
    let is_identical = change.delta() == 0 && sides.is_some_and(|sides| sides.are_identical);
    if is_identical {
        (change.error, change.schedule_error) = (0, 0);
    }
    let on_change = if sides.is_some() { bounds } else { Default::default() };
    let amount = |percent: Option<f64>| percent.map_or(f64::INFINITY, |it| change.amount_for(it));
    let max_absolute = on_change.absolute.map_or(f64::INFINITY, |it| it as f64);
    let max_growth = max_absolute.min(amount(on_change.relative));
    let max_fall = amount(on_change.shrink);
    let changes_too_much = |delta: i128| delta as f64 > max_growth || -delta as f64 > max_fall;
    let value_after =
        |delta: i128| (i128::from(change.base) + delta).clamp(0, u64::MAX.into()) as u64;
    let breaks = |delta| changes_too_much(delta) || !bounds.range().contains(&value_after(delta));
    let (delta, error) = (change.delta(), i128::from(change.error));

    let parts = sides.map(|sides| sides.changed_parts(key)).unwrap_or_default();
    let sure_growth = parts.iter().map(|(_, it)| it.beyond(it.error)).sum::<i128>();
    let is_lost_in_spread = change.schedule_error > 0 && !change.is_significant();
    let timing = sides.map(|sides| sides.timing(key, change, &parts, breaks));
    let (may_be_timing, shifted) = timing.unwrap_or_default();

    let ruling = if let Some(function) = shifted {
        Ruling::Shifted(function)
    } else if change.is_significant() && changes_too_much(delta)
        || !bounds.range().contains(&change.new)
    {
        Ruling::Broken
    } else if is_lost_in_spread && sure_growth as f64 > max_growth {
        Ruling::BrokenByFunctions(sure_growth as u64)
    } else if limit.forbids_halving && change.is_significant() && change.new < change.base / 2 {
        Ruling::FellByHalf
    } else if breaks(delta + error) || breaks(delta - error) {
        Ruling::TooCoarse
    } else {
        let waiter = sides.and_then(|sides| sides.waiter(&parts, change, max_growth));
        waiter.map_or(Ruling::Holds, Ruling::Masked)
    };
    Some(Judgement {
        name: new.name_of(key),
        limit,
        change,
        is_new: sides.is_none(),
        is_identical,
        may_be_timing,
        variance_sources: new.variance_sources.iter().flat_map(|it| it.functions.clone()).collect(),
        ruling,
    })
}

impl<'a> Sides<'a> {
    pub fn new(base: &'a Measurement, new: &'a Measurement) -> Self {
        let (sides, total) = (Self { base, new, are_identical: false }, new.events[0].main_key());
        let are_identical = new.method().is_some_and(|method| method.exact)
            && sides.change(&total).is_some_and(|it| it.delta() == 0)
            && sides.parts(&total).all(|(_, it)| it.delta() == 0 || it.base == 0);
        Self { are_identical, ..sides }
    }

    pub fn change(&self, key: &Key) -> Option<Change> {
        Some(Change::between(self.base.figure(key)?, self.new.figure(key)?))
    }

    /// The parts of a figure that changed by more than their error.
    pub fn changed_parts(&self, key: &Key) -> Vec<Part> {
        self.parts(key).filter(|(_, change)| change.is_significant()).collect()
    }

    fn parts(&self, key: &Key) -> impl Iterator<Item = Part> {
        let keys = BTreeSet::from_iter([self.base.parts(key), self.new.parts(key)].concat());
        keys.into_iter().filter_map(|key| self.change(&key).map(|change| (key, change)))
    }

    /// Whether the timing of interrupts may decide if the figure `breaks` its limit: the ruling would
    /// flip without the changes in the cost of unedited code. Also gives the function to blame, if
    /// runs under more timings (*schedules*) could not settle the question.
    fn timing(
        &self,
        key: &Key,
        change: Change,
        parts: &[Part],
        breaks: impl Fn(i128) -> bool,
    ) -> (bool, Option<UneditedFunction>) {
        let mut unedited = parts.to_vec();
        if self.new.parts(key).is_empty() && change.is_significant() {
            unedited = vec![(key.clone(), change)];
        }
        unedited.retain(|(key, _)| !self.new.has_edited(key, self.base));
        let grown = unedited.iter().map(|(_, it)| it.delta().max(0)).sum::<i128>();
        let shrunk = unedited.iter().map(|(_, it)| -it.delta().min(0)).sum::<i128>();
        let (delta, is_broken) = (change.delta(), breaks(change.delta()));
        let decides = breaks(delta - grown) != is_broken || breaks(delta + shrunk) != is_broken;
        // Schedules shift timer interrupts only by varying when a command is typed. So a guest with
        // no typed command can depend on timing, and still show no spread between schedules.
        let is_small_shift = !parts.is_empty()
            && change.schedule_error == 0
            && (grown + shrunk) as f64 <= change.amount_for(MAX_SHIFT_PERCENT)
            && (!is_broken || unedited.len() == parts.len());
        if decides && is_small_shift {
            return (true, self.shifted(key, &unedited, change));
        }
        (decides, None)
    }

    /// The part that changed most, if its change may come from outside the workload: the workload
    /// began at another moment or printed another amount, and the function runs on one side only or
    /// in other phases too, as an interrupt handler or a console driver does.
    fn shifted(&self, key: &Key, unedited: &[Part], total: Change) -> Option<UneditedFunction> {
        let sides = [self.base, self.new];
        let boot = sides.map(|side| Some(side.figure(&key.in_phase("boot"))?.value));
        let printed = sides.map(|side| side.conditions()?.printed);
        let has_cause =
            boot[0] != boot[1] || matches!(printed, [Some(old), Some(new)] if old != new);
        let part @ (function, change) = unedited.iter().max_by_key(|(_, it)| it.delta().abs())?;
        let runs_in =
            |phase| self.new.figure(&function.in_phase(phase)).is_some_and(|it| it.value > 0);
        let is_foreign = change.base.min(change.new) == 0 || runs_in("boot") || runs_in("post");
        (key.phase() == Some(WORKLOAD) && has_cause && is_foreign).then(|| self.blame(part, total))
    }

    /// The unedited part whose fall cancels more growth in the other parts than the limit allows. A
    /// loop that waits for the clock does that, as it spins less when the real work takes longer.
    fn waiter(&self, parts: &[Part], total: Change, max_growth: f64) -> Option<UneditedFunction> {
        let shrunk @ (key, fall) = parts.iter().min_by_key(|(_, it)| it.delta())?;
        let (grown, _) = parts.iter().max_by_key(|(_, it)| it.delta())?;
        let slack = (-fall.delta() / BALANCE_RATIO).max(total.error.into());
        let is_balanced = -fall.delta() as f64 > max_growth && total.delta().abs() <= slack;
        // Work that moves between functions, as when one is split or kept out of line, balances too.
        let only_moved =
            fall.new == 0 || self.new.has_edited(key, self.base) || self.base.is_inlined(grown);
        (is_balanced && !only_moved).then(|| self.blame(shrunk, total))
    }

    fn blame(&self, (key, change): &Part, total: Change) -> UneditedFunction {
        let calls_work = self.new.cost_beneath(key) > total.new / WORK_RATIO;
        let name = key.function().unwrap_or_default().into();
        UneditedFunction { name, change: *change, calls_work }
    }
}
