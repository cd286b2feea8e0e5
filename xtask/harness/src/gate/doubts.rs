//! Finds what speaks against taking a figure's change as it is: that timing may have made it, or may hide it.

use qperf_analyzer::internal::compare::{Change, Key, WORKLOAD, WorkChange};

use super::judgement::{Ruling, UneditedFunction};
use super::sides::{Part, Sides};

/// A function's fall counts as cancelled by growth elsewhere if the total changed by less than the
/// fall divided by this ratio.
const BALANCE_RATIO: i128 = 20;
/// The largest change, in percent of the total, that one more timer interrupt is taken to explain.
pub const MAX_SHIFT_PERCENT: f64 = 1.0;

/// What the parts of a figure say against taking its change as it is.
#[derive(Default)]
pub struct Doubts {
    /// The cost of unedited code changed enough to decide the ruling, as when timer interrupts shift.
    pub may_be_timing: bool,
    /// A ruling that holds whether or not the limit is broken.
    pub overruling: Option<Ruling>,
    /// The parts grew by this much, which breaks the limit, although the total is within its error.
    pub hidden_growth: Option<u64>,
    pub waiter: Option<UneditedFunction>,
}

impl Doubts {
    pub fn of_work(work: &WorkChange, max_growth: f64, breaks: impl Fn(i128) -> bool) -> Self {
        let paced = work.change_of_pace.clone().filter(|it| it.cost as f64 > max_growth);
        let edits_decide = breaks(work.of_edits) == breaks(work.work.delta());
        let odd_call = work.odd_call.clone().filter(|_| !edits_decide).map(Ruling::OddCall);
        Self {
            may_be_timing: paced.is_some() || work.depends_on_timing && !edits_decide,
            overruling: paced
                .filter(|it| it.is_balanced)
                .map(|it| Ruling::MayBePaced(it.function))
                .or(odd_call),
            ..Self::default()
        }
    }
}

impl Sides<'_> {
    /// The doubts about a figure whose work is not known, such as a total of samples or of cycles.
    pub fn doubts(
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
