//! A [`WorkChange`] says how much more the same work costs on the new side, and how sure that is.

use super::clock::{Clock, Surroundings};
use super::figures::Work;
use super::rates::{Rate, changed, rates};
use crate::compare::change::Change;
use crate::compare::statistics::{Confidence, difference};

/// A change counts as cancelled by others if their sum is smaller than it by this ratio.
const BALANCE_RATIO: f64 = 4.0;
/// A growth is likely if it is over this share of its error.
const LIKELY_SHARE: f64 = 0.65;
/// A phase that starts late and ends at a fixed tick is taken to lose at most this share of its length.
const LATE_SHARE: f64 = 0.02;

#[derive(Clone, Debug)]
pub struct WorkChange {
    /// The base's work, and what that same work costs on the new side.
    pub work: Change,
    pub waiting: Change,
    /// The part of the work's change that lies in edited code.
    pub of_edits: i128,
    /// Whether the machine code of some function that ran differs, and whether any code or data moved.
    pub has_edits: bool,
    pub has_moved: bool,
    /// The clock sets how much work the phase does, so the new side was scaled to the base's amount.
    pub is_paced: bool,
    /// Interrupts arrived or something waited, so the phase's timing can matter.
    pub depends_on_timing: bool,
    /// The largest growth that is likely but not sure, and so is left out of `work`.
    pub suspected: u64,
    /// The largest slowdown that the spread between runs could hide, and the function that could hide it.
    pub blind_spot: Option<(u64, String)>,
    /// The same among the calls that edited functions make.
    pub blind_spot_of_edits: u64,
    /// A loop made another number of rounds, and no run has tested whether the clock paces it.
    pub change_of_pace: Option<ChangeOfPace>,
    /// A function that the same call sites call once more or once less, in a phase that starts at another
    /// moment. It may be a periodic job that falls inside the phase on one side only.
    pub odd_call: Option<String>,
    /// The rates that surely changed.
    pub(in crate::compare) causes: Vec<Rate>,
}

#[derive(Clone, Debug)]
pub struct ChangeOfPace {
    pub function: String,
    /// What the rounds that were added or lost cost.
    pub cost: u64,
    /// The work stayed as level as it does where a loop runs until a deadline.
    pub is_balanced: bool,
}

impl WorkChange {
    pub fn new(sides @ [base, new]: [&Work; 2], surroundings: &Surroundings) -> Self {
        if let Some(change) = Self::per_unit(sides, surroundings) {
            return change;
        }
        let clock = Clock::new(sides, surroundings);
        let totals = clock.totals();
        let (total, total_error) = difference(&totals, Confidence::OneOfMany);

        let changed_rates = |sides: [&Work; 2]| {
            let mut all = rates(sides, &clock);
            all.retain(|rate| !clock.decides(&rate.function, rate.callee.as_deref()));
            changed(all, sides[1])
        };
        let alike = [(base, new), (new, base)]
            .map(|(own, other)| own.inlined(|it| !other.functions.contains_key(it)));
        let (counted, mut others) = changed_rates(alike.each_ref());
        let sums = [0, 1].map(|side| {
            sides[side].each_run(|run| counted.iter().map(|it| it.costs[side][run]).sum())
        });
        let (sum, sum_error) = difference(&sums, Confidence::Single);
        // The total is the net for what the rates miss, and it is exact where nothing varies.
        let has_rates = sides.iter().all(|it| !it.functions.is_empty());
        let uses_total =
            !has_rates || total_error <= sum_error || (sum - total).abs() > total_error;
        let (change, error) = if uses_total { (total, total_error) } else { (sum, sum_error) };
        others.retain(|_| !uses_total);

        let work = base.total.mean().round();
        let [before, after] = sides.map(|side| side.waiting().figure(Confidence::Single));
        let may_be_late = surroundings.has_shifted && clock.ticks();
        let changes_of_pace = clock.changes_of_pace().filter_map(|(function, missed)| {
            let is_balanced = missed.abs() > BALANCE_RATIO * (total.abs() + total_error)
                || may_be_late && missed > 2.0 * total.abs() && total.abs() <= LATE_SHARE * work;
            // The last round can end well past a deadline, so the total need not stay level.
            let may_understate = missed * total > 0.0;
            (is_balanced || may_be_late || may_understate).then(|| ChangeOfPace {
                function: function.into(),
                cost: missed.abs().round() as u64,
                is_balanced,
            })
        });
        let widest =
            others.iter().filter(|it| it.error > 0.0).max_by(|a, b| a.error.total_cmp(&b.error));
        let suspected = others
            .iter()
            .filter(|it| it.change > LIKELY_SHARE * it.error)
            .map(|it| it.change)
            .fold(
                if total > LIKELY_SHARE * total_error { total - change.max(0.0) } else { 0.0 },
                f64::max,
            );
        let unedited = counted.iter().filter(|it| !it.is_edited);
        // Where schedules vary the timing, a call that all of them make is no matter of chance.
        let odd_call = unedited
            .max_by(|a, b| a.change.abs().total_cmp(&b.change.abs()))
            .filter(|it| may_be_late && total_error == 0.0 && it.differs_by_one())
            .and_then(|it| it.callee.clone());
        let edited = counted.iter().filter(|it| it.is_edited);
        Self {
            work: Change::new(
                [work as u64, (work + change).round() as u64],
                surroundings.bound,
                error as u64,
            ),
            waiting: Change::between(before, after),
            of_edits: edited.clone().map(|it| it.change).sum::<f64>().round() as i128,
            has_edits: !has_rates || edited.count() > 0,
            has_moved: base.layout != new.layout,
            is_paced: clock.sets_length(),
            depends_on_timing: before.value.max(after.value) > 0 || clock.ticks(),
            suspected: if uses_total { 0 } else { suspected as u64 },
            blind_spot: widest.map(|it| (it.error.min(total_error) as u64, it.function.clone())),
            blind_spot_of_edits: others
                .iter()
                .filter(|it| it.is_in_edit)
                .map(|it| it.error as u64)
                .max()
                .unwrap_or(0),
            change_of_pace: changes_of_pace.max_by_key(|it| (it.is_balanced, it.cost)),
            odd_call,
            causes: causes(changed_rates(sides).0, counted),
        }
    }
}

/// The rates to blame. A new function is best named as a call, unless it only takes over work from
/// another function. `inlined` has the rates with such functions made a part of their callers.
fn causes(named: Vec<Rate>, inlined: Vec<Rate>) -> Vec<Rate> {
    let largest = |all: &[Rate]| all.iter().map(|it| it.change.abs()).fold(0.0, f64::max);
    let chosen = if largest(&named) > BALANCE_RATIO * largest(&inlined) { inlined } else { named };
    chosen.into_iter().filter(Rate::is_sure).collect()
}
