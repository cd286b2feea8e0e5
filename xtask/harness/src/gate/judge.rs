//! Rules on one figure under one limit. The rules apply to every kind of figure, and touch no file
//! or process. The *parts* of a total are its functions' own costs; other figures have no parts.

use std::collections::BTreeSet;

use qperf_analyzer::internal::compare::{
    Change, Comparison, Key, Measurement, PhaseChange, WORKLOAD, WorkChange,
};

use super::judgement::{Judgement, Ruling, UneditedFunction};
use super::limits::AppliedLimit;

/// A function's fall counts as cancelled by growth elsewhere if the total changed by less than the
/// fall divided by this ratio.
const BALANCE_RATIO: i128 = 20;
/// The largest change, in percent of the total, that one more timer interrupt is taken to explain.
pub const MAX_SHIFT_PERCENT: f64 = 1.0;

/// The runs that it takes to blame unedited code, or to pass edited code whose calls vary.
const CONFIRMING_RUNS: u32 = 10;

type Part = (Key, Change);

/// A base and a change that are fit to be compared.
pub struct Sides<'a> {
    pub base: &'a Measurement,
    pub new: &'a Measurement,
    comparison: &'a Comparison,
    /// The main phase was counted exactly, and every function that the base lists has the same count.
    are_identical: bool,
}

/// Rules on the figure that `limit` names, or gives `None` if a side lacks it. Without `sides` there
/// is no base, so only `min` and `max` apply. They hold a phase's whole total, and the other bounds
/// hold its work, if that is known.
pub fn judge(limit: AppliedLimit, sides: Option<&Sides>, new: &Measurement) -> Option<Judgement> {
    let (key, bounds) = (&limit.rule.key, limit.rule.bounds);
    let before = sides.map_or(new, |sides| sides.base).figure(key)?;
    let mut whole = Change::between(before, new.figure(key)?);
    let is_in_range = bounds.range().contains(&whole.new);
    let phase = sides
        .and_then(|sides| sides.phase_with_work(key))
        .filter(|_| is_in_range && bounds.is_on_change());
    let work = phase.and_then(|phase| phase.work.clone());
    let mut change = work.as_ref().map_or(whole, |it| it.work);
    let is_identical =
        whole.delta() == 0 && change.delta() == 0 && sides.is_some_and(|sides| sides.are_identical);
    if is_identical {
        (change.error, change.schedule_error, whole.error) = (0, 0, 0);
    }
    let on_change = if sides.is_some() { bounds } else { Default::default() };
    let amount = |percent: Option<f64>| percent.map_or(f64::INFINITY, |it| change.amount_for(it));
    let max_absolute = on_change.absolute.map_or(f64::INFINITY, |it| it as f64);
    let max_growth = max_absolute.min(amount(on_change.relative));
    let max_fall = amount(on_change.shrink);
    let changes_too_much = |delta: i128| delta as f64 > max_growth || -delta as f64 > max_fall;
    let leaves_range = |delta: i128| {
        !bounds
            .range()
            .contains(&((i128::from(whole.base) + delta).clamp(0, u64::MAX.into()) as u64))
    };
    let breaks = |delta| changes_too_much(delta) || work.is_none() && leaves_range(delta);
    let ends = |it: Change| [-1, 1].map(|sign| it.delta() + sign * i128::from(it.error));
    let is_coarse =
        ends(change).into_iter().any(changes_too_much) || ends(whole).into_iter().any(leaves_range);

    let doubts = match (sides, &work) {
        (_, Some(work)) => Doubts::of_work(work, max_growth, breaks),
        (Some(sides), None) => sides.doubts(key, change, max_growth, breaks),
        (None, None) => Doubts::default(),
    };
    let ruling = if let Some(ruling) = doubts.overruling {
        ruling
    } else if change.is_significant() && changes_too_much(change.delta()) || !is_in_range {
        Ruling::Broken
    } else if let Some(growth) = doubts.hidden_growth {
        Ruling::BrokenByFunctions(growth)
    } else if limit.forbids_halving && change.is_significant() && change.new < change.base / 2 {
        Ruling::FellByHalf
    } else if is_coarse {
        Ruling::TooCoarse
    } else {
        doubts.waiter.map_or(Ruling::Holds, Ruling::Masked)
    };
    let is_borderline =
        change.schedule_error > 0 && is_coarse && !ends(change).into_iter().all(changes_too_much);
    let is_sure = is_identical
        || match &work {
            Some(work) => {
                !is_borderline
                    && is_settled(work, new.schedules(), max_growth, ruling == Ruling::Broken)
            }
            None => {
                ruling != Ruling::TooCoarse
                    || sides.is_none_or(|it| it.base.schedules() <= new.schedules())
            }
        };
    let changed = phase.filter(|_| change.is_significant());
    Some(Judgement {
        name: new.name_of(key),
        limit,
        change,
        is_new: sides.is_none(),
        is_identical,
        is_sure,
        may_be_timing: doubts.may_be_timing,
        cause: changed.and_then(PhaseChange::cause),
        hint: changed.and_then(PhaseChange::cause_outside_code),
        work,
        ruling,
    })
}

/// Whether enough runs have been made for a change of the work that is clear of its limit.
fn is_settled(work: &WorkChange, runs: u32, max_growth: f64, is_broken: bool) -> bool {
    let is_thorough =
        runs >= CONFIRMING_RUNS || work.work.schedule_error == 0 && work.blind_spot.is_none();
    match is_broken {
        // One of very many unedited rates may stand out by chance in a few runs.
        true => is_thorough || work.of_edits as f64 > max_growth,
        false => {
            (work.work.delta() + i128::from(work.suspected)) as f64 <= max_growth
                && (is_thorough || work.blind_spot_of_edits as f64 <= max_growth)
        }
    }
}

/// What the parts of a figure say against taking its change as it is.
#[derive(Default)]
struct Doubts {
    /// The cost of unedited code changed enough to decide the ruling, as when timer interrupts shift.
    may_be_timing: bool,
    /// A ruling that holds whether or not the limit is broken.
    overruling: Option<Ruling>,
    /// The parts grew by this much, which breaks the limit, although the total is within its error.
    hidden_growth: Option<u64>,
    waiter: Option<UneditedFunction>,
}

impl Doubts {
    fn of_work(work: &WorkChange, max_growth: f64, breaks: impl Fn(i128) -> bool) -> Self {
        let paced = work.change_of_pace.clone().filter(|it| it.cost as f64 > max_growth);
        let edits_decide = breaks(work.of_edits) == breaks(work.work.delta());
        Self {
            may_be_timing: paced.is_some() || work.depends_on_timing && !edits_decide,
            overruling: paced.filter(|it| it.is_balanced).map(|it| Ruling::MayBePaced(it.function)),
            ..Self::default()
        }
    }
}

impl<'a> Sides<'a> {
    pub fn new(base: &'a Measurement, new: &'a Measurement, comparison: &'a Comparison) -> Self {
        let (sides, total) =
            (Self { base, new, comparison, are_identical: false }, new.events[0].main_key());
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

    /// The phase whose total `key` names, if both sides tell its work from its waiting.
    pub fn phase_with_work(&self, key: &Key) -> Option<&'a PhaseChange> {
        let Key::Total { event, phase } = key else { return None };
        self.comparison.event(event)?.phase(phase).filter(|it| it.work.is_some())
    }

    /// The doubts about a figure whose work is not known, such as a total of samples or of cycles.
    fn doubts(
        &self,
        key: &Key,
        change: Change,
        max_growth: f64,
        breaks: impl Fn(i128) -> bool,
    ) -> Doubts {
        let parts = self.changed_parts(key);
        let sure_growth = parts.iter().map(|(_, it)| it.beyond(it.error)).sum::<i128>();
        let is_lost_in_spread = change.schedule_error > 0 && !change.is_significant();
        let (may_be_timing, shifted) = self.timing(key, change, &parts, breaks);
        Doubts {
            may_be_timing,
            overruling: shifted.map(Ruling::Shifted),
            hidden_growth: (is_lost_in_spread && sure_growth as f64 > max_growth)
                .then_some(sure_growth as u64),
            waiter: self.waiter(&parts, change, max_growth),
        }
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
            return (true, self.shifted(key, &unedited));
        }
        (decides, None)
    }

    /// The part that changed most, if its change may come from outside the workload: the workload
    /// began at another moment or printed another amount, and the function runs on one side only or
    /// in other phases too, as an interrupt handler or a console driver does.
    fn shifted(&self, key: &Key, unedited: &[Part]) -> Option<UneditedFunction> {
        let sides = [self.base, self.new];
        let boot = sides.map(|side| Some(side.figure(&key.in_phase("boot"))?.value));
        let printed = sides.map(|side| side.conditions()?.printed);
        let has_cause =
            boot[0] != boot[1] || matches!(printed, [Some(old), Some(new)] if old != new);
        let part @ (function, change) = unedited.iter().max_by_key(|(_, it)| it.delta().abs())?;
        let runs_in =
            |phase| self.new.figure(&function.in_phase(phase)).is_some_and(|it| it.value > 0);
        let is_foreign = change.base.min(change.new) == 0 || runs_in("boot") || runs_in("post");
        (key.phase() == Some(WORKLOAD) && has_cause && is_foreign).then(|| blame(part))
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
        (is_balanced && !only_moved).then(|| blame(shrunk))
    }
}

fn blame((key, change): &Part) -> UneditedFunction {
    UneditedFunction { name: key.function().unwrap_or_default().into(), change: *change }
}
