//! Compares the work of runs that handled different amounts, as a loop does that runs until a deadline.
//! The amount says how much work each run did, so nothing has to be inferred about the clock.

use super::change::WorkChange;
use super::clock::{Clock, Surroundings};
use super::figures::{Counts, Work};
use super::rates::{Rate, changed, rates};
use crate::compare::change::Change;
use crate::compare::statistics::{Confidence, difference};

impl WorkChange {
    /// The change for the amount of the new side's first run. Gives `None` if every run had that amount.
    pub(super) fn per_unit(
        sides @ [base, new]: [&Work; 2],
        surroundings: &Surroundings,
    ) -> Option<Self> {
        let is_alike = base.amounts == new.amounts && new.amounts.is_steady();
        if is_alike || base.amounts.is_ever_zero() || new.amounts.is_ever_zero() {
            return None;
        }
        let change_of = |counts: fn(&Work) -> &Counts, bound: u64| {
            let runs = sides.map(|side| {
                side.each_run(|run| counts(side).at(run) * new.amounts.at(0) / side.amounts.at(run))
            });
            let (change, error) = difference(&runs, Confidence::Single);
            let before = runs[0].iter().sum::<f64>() / runs[0].len() as f64;
            Change::new([before, before + change].map(|it| it.round() as u64), bound, error as u64)
        };
        let clock = Clock::new(sides, surroundings);
        let (mut causes, _) = changed(rates(sides, &clock), new);
        let has_edits =
            causes.iter().any(|it| it.is_edited) || sides.iter().any(|it| it.functions.is_empty());
        let growth = new.amounts.mean() / base.amounts.mean();
        causes.retain(|rate| rate.is_sure() && changes_per_unit(rate, growth));
        causes.iter_mut().for_each(|rate| rate.change *= growth);
        let waiting = change_of(|it| &it.waiting, 0);
        Some(Self {
            work: change_of(|it| &it.total, surroundings.bound),
            waiting,
            of_edits: causes
                .iter()
                .filter(|it| it.is_edited)
                .map(|it| it.change)
                .sum::<f64>()
                .round() as i128,
            has_edits,
            has_moved: base.layout != new.layout,
            is_paced: false,
            depends_on_timing: waiting.base.max(waiting.new) > 0 || clock.ticks(),
            suspected: 0,
            blind_spot: None,
            blind_spot_of_edits: 0,
            change_of_pace: None,
            odd_call: None,
            causes,
        })
    }
}

/// Whether a rate's change shows for each unit too. That of the loop which makes the amount does not.
fn changes_per_unit(&Rate { counts: [before, after], entries, .. }: &Rate, growth: f64) -> bool {
    let by_entry =
        if entries.contains(&0.0) { after } else { after * entries[0] / entries[1] } - before;
    (after / growth - before) / by_entry >= 0.5
}
