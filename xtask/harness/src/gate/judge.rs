//! Holds one figure to one limit. This knows no kind of figure, and touches no file or process.

use std::collections::BTreeSet;

use qperf_analyzer::internal::compare::{Change, Key, Measurement, WORKLOAD};

use super::limits::Held;
use crate::error::Class;

/// A part that only waited gives up nearly all that the others took: all but one in this many.
const BALANCE_RATIO: i128 = 20;
/// What a part calls is work from one in this many of the whole.
const WORK_RATIO: u64 = 10;
/// A larger move is not put down to one more tick of the timer.
pub const MAX_SHIFT_PERCENT: f64 = 1.0;

#[derive(Debug)]
pub struct Judgement {
    pub held: Held,
    pub change: Change,
    /// The base lacks the figure, so only `min` and `max` hold it.
    pub is_new: bool,
    /// Both sides did the same work to the last instruction, so the figure has no error.
    pub is_repeat: bool,
    /// Code that was not edited moved by enough to decide the ruling, as it does when ticks shift.
    pub may_be_timing: bool,
    /// Ignoring the part that the ruling names would hide work that it calls.
    pub part_holds_work: bool,
    pub ruling: Ruling,
}

#[derive(Debug, PartialEq)]
pub enum Ruling {
    Holds,
    Broken,
    /// The figure is within its error, but its parts grew by this much beyond their own errors.
    BrokenByParts(u64),
    /// The error reaches past the limit.
    TooCoarse,
    /// The work is more likely gone than faster.
    FellByHalf,
    /// The figure stayed only because this part, whose code is the same, gave way to the others. That
    /// is what a loop does that waits for the clock.
    Masked(Key, Change),
    /// This part, whose code is the same, decides the ruling with a move that an interrupt or a line
    /// of text could make.
    Shifted(Key, Change),
}

impl Judgement {
    /// The change's own `min` and `max` cannot be waived, as every later change would break them too.
    pub fn can_be_accepted(&self) -> bool {
        self.held.is_dropped || self.held.range().contains(&self.change.new)
    }
}

impl Ruling {
    /// The verdict that it forces, if it bars a pass.
    pub fn class(&self) -> Option<Class> {
        match self {
            Self::Holds => None,
            Self::Broken | Self::BrokenByParts(_) => Some(Class::Regression),
            Self::TooCoarse | Self::FellByHalf | Self::Masked(..) | Self::Shifted(..) => {
                Some(Class::Failure)
            }
        }
    }
}

/// `None` if the new side lacks the figure.
pub fn judge(held: Held, base: Option<&Measurement>, new: &Measurement) -> Option<Judgement> {
    let (key, limit) = (&held.key, &held.limit);
    let figure = new.figure(key)?;
    let before = base.and_then(|base| base.figure(key));
    let mut change = Change::between(before.unwrap_or(figure), figure);
    let is_repeat =
        before.is_some() && change.delta() == 0 && base.is_some_and(|it| repeats(it, new));
    if is_repeat {
        (change.error, change.schedule_error) = (0, 0);
    }
    let parts = base.map(|base| parts(key, base, new)).unwrap_or_default();

    // Each is the most by which the figure may move that way.
    let (mut up, mut down) = (f64::INFINITY, f64::INFINITY);
    if before.is_some() {
        let relative = limit.relative.map(|percent| change.amount_for(percent));
        up = relative.into_iter().chain(limit.absolute.map(|it| it as f64)).fold(up, f64::min);
        down = limit.shrink.map_or(down, |percent| change.amount_for(percent));
    }
    let (delta, error) = (change.delta() as f64, change.error as f64);
    let range = held.range();
    let ends = [change.new.saturating_sub(change.error), change.new.saturating_add(change.error)];
    let sure_growth = parts.iter().map(|(_, it)| it.beyond(it.error)).sum::<i128>();
    let is_blurred = change.schedule_error > 0 && !change.is_significant();

    let whole = parts.is_empty().then(|| (key.clone(), change));
    let moved = parts.iter().chain(&whole).filter(|(_, it)| it.is_significant());
    let (edited, unedited): (Vec<_>, Vec<_>) =
        moved.partition(|(key, _)| base.is_some_and(|base| new.has_edited(key, base)));
    let sum = |sign: i128| unedited.iter().map(|(_, it)| (sign * it.delta()).max(0)).sum::<i128>();
    let [grown, shrunk] = [1, -1].map(|sign| sum(sign) as f64);
    let [least, seen, most] = [delta - grown, delta, delta + shrunk].map(|delta| {
        delta > up || -delta > down || !range.contains(&((change.base as f64 + delta) as u64))
    });
    let may_be_timing = least != seen || seen != most;
    // Schedules cannot move the ticks of a guest at which nothing is typed.
    let is_shifted = may_be_timing
        && whole.is_none()
        && change.schedule_error == 0
        && grown + shrunk <= change.amount_for(MAX_SHIFT_PERCENT)
        && (!seen || edited.is_empty())
        && base.is_some_and(|base| has_other_setting(key, base, new));
    let largest = unedited.iter().filter(|_| is_shifted).max_by_key(|(_, it)| it.delta().abs());
    // A handler, or the code that prints, is not tied to the workload.
    let shifted = largest.filter(|(key, it)| {
        let runs_in = |phase| new.figure(&key.in_phase(phase)).is_some_and(|it| it.value > 0);
        it.base.min(it.new) == 0 || runs_in("boot") || runs_in("post")
    });

    let ruling = if let Some((key, change)) = shifted {
        Ruling::Shifted(key.clone(), *change)
    } else if change.is_significant() && (delta > up || -delta > down)
        || !range.contains(&change.new)
    {
        Ruling::Broken
    } else if is_blurred && sure_growth as f64 > up {
        Ruling::BrokenByParts(sure_growth as u64)
    } else if held.guards_fall && change.is_significant() && change.new < change.base / 2 {
        Ruling::FellByHalf
    } else if delta + error > up
        || error - delta > down
        || !ends.iter().all(|it| range.contains(it))
    {
        Ruling::TooCoarse
    } else {
        let waiter = base.and_then(|base| waiter(&parts, change, up, [base, new]));
        waiter.map_or(Ruling::Holds, |(key, change)| Ruling::Masked(key.clone(), *change))
    };
    let part_holds_work = match &ruling {
        Ruling::Masked(part, _) | Ruling::Shifted(part, _) => {
            new.cost_beneath(part) > change.new / WORK_RATIO
        }
        _ => false,
    };
    let is_new = before.is_none();
    Some(Judgement { held, change, is_new, is_repeat, may_be_timing, part_holds_work, ruling })
}

fn parts(key: &Key, base: &Measurement, new: &Measurement) -> Vec<(Key, Change)> {
    let keys = BTreeSet::from_iter([base, new].into_iter().flat_map(|side| side.parts(key)));
    let change = |key: Key| Some((Change::between(base.figure(&key)?, new.figure(&key)?), key));
    keys.into_iter().filter_map(change).map(|(change, key)| (key, change)).collect()
}

/// Whether the workload began at another moment, or printed more or less.
fn has_other_setting(key: &Key, base: &Measurement, new: &Measurement) -> bool {
    let setting = |side: &Measurement| {
        (
            side.figure(&key.in_phase("boot")).map(|it| it.value),
            side.conditions().and_then(|it| it.printed),
        )
    };
    let [(before, printed), (after, prints)] = [base, new].map(setting);
    key.phase() == Some(WORKLOAD)
        && (before != after || printed.zip(prints).is_some_and(|it| it.0 != it.1))
}

/// Whether the main phase was counted, and every function that the base kept has the same count.
fn repeats(base: &Measurement, new: &Measurement) -> bool {
    let key = new.events[0].main_key();
    let totals = [base, new].map(|side| Some(side.figure(&key)?.value));
    new.method().is_some_and(|method| method.exact)
        && totals[0] == totals[1]
        && parts(&key, base, new).iter().all(|(_, it)| it.delta() == 0 || it.base == 0)
}

/// Code that only moved, as when a function is split or no longer inlined, also keeps the total.
fn waiter<'a>(
    parts: &'a [(Key, Change)],
    total: Change,
    allowed: f64,
    [base, new]: [&Measurement; 2],
) -> Option<&'a (Key, Change)> {
    let moved = || parts.iter().filter(|(_, it)| it.is_significant());
    let shrunk @ (key, fall) = moved().min_by_key(|(_, it)| it.delta())?;
    let (grown, _) = moved().max_by_key(|(_, it)| it.delta())?;
    let slack = (-fall.delta() / BALANCE_RATIO).max(total.error.into());
    let is_balanced = -fall.delta() as f64 > allowed && total.delta().abs() <= slack;
    (is_balanced && fall.new > 0 && !new.has_edited(key, base) && !base.is_inlined(grown))
        .then_some(shrunk)
}
