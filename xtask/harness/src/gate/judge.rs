//! Rules on one figure under one limit. The rules apply to every kind of figure, and touch no file
//! or process.

use qperf_analyzer::internal::compare::{
    Change, Measurement, MemoryFigure, PhaseChange, WorkChange,
};

use super::doubts::Doubts;
use super::judgement::{Judgement, Ruling};
use super::limits::AppliedLimit;
use super::sides::Sides;

/// The runs that it takes to blame unedited code, or to pass edited code whose calls vary.
const CONFIRMING_RUNS: u32 = 10;
/// Going from 5 runs to 20 divides an error by about this factor, so more runs cannot cure a larger excess.
const MOST_NARROWING: f64 = 2.5;

/// Rules on the figure that `limit` names, or gives `None` if a side lacks it. Without `sides` there
/// is no base, so only `min` and `max` apply. They hold a phase's whole total, and the other bounds
/// hold its work, if that is known.
pub fn judge(limit: AppliedLimit, sides: Option<&Sides>, new: &Measurement) -> Option<Judgement> {
    let (key, bounds) = (&limit.rule.key, limit.bounds());
    let before = sides.map_or(new, |sides| sides.base).figure(key)?;
    let mut whole = Change::between(before, new.figure(key)?);
    let is_in_range = bounds.range().contains(&whole.new);
    let phase = sides
        .and_then(|sides| sides.phase_with_work(key))
        .filter(|_| is_in_range && bounds.is_on_change());
    let work = phase.and_then(|phase| phase.work.clone());
    let mut change = work.as_ref().map_or(whole, |it| it.work);
    let is_identical = whole.delta() == 0
        && change.delta() == 0
        && sides.is_some_and(|sides| sides.are_identical(key));
    if is_identical {
        (change.error, change.schedule_error, whole.error) = (0, 0, 0);
    }
    let on_change = if sides.is_some() { bounds } else { Default::default() };
    let amount = |percent: Option<f64>| percent.map_or(f64::INFINITY, |it| change.amount_for(it));
    let max_absolute = on_change.absolute.unwrap_or(f64::INFINITY);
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
        // No timing changes the size of a file.
        (Some(sides), None) if !key.memory().is_some_and(MemoryFigure::is_of_file) => {
            sides.doubts(key, change, max_growth, breaks)
        }
        _ => Doubts::default(),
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
                let margin = (max_growth - change.delta() as f64).abs();
                let could_resolve = is_borderline && change.error as f64 <= MOST_NARROWING * margin;
                let lags = sides.is_some_and(|it| it.base.schedules() > new.schedules());
                ruling != Ruling::TooCoarse || !(could_resolve || lags)
            }
        };
    let changed = phase.filter(|_| change.is_significant());
    let cause = changed.and_then(PhaseChange::cause).or_else(|| sides?.memory_cause(key));
    Some(Judgement {
        name: new.name_of(key),
        limit,
        change,
        is_new: sides.is_none(),
        is_identical,
        is_sure,
        may_be_timing: doubts.may_be_timing,
        cause,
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
