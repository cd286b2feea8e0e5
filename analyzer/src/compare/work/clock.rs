//! Finds the differences between two sides that the guest's clock makes, and takes them out of the work.
//!
//! A *paced* loop runs until a deadline, so it makes fewer rounds when each costs more. A *stray* call
//! is one of a periodic series that falls inside the phase on one side only.

use std::collections::BTreeSet;

use super::figures::{Function, INTERRUPTS, Work};

/// A handler that ran only once in all counts as periodic if it cost at most this share of the work.
const UNPROVEN_SHARE: f64 = 0.02;
/// The clock is said to set a phase's length if its paced loops have this share of the work.
const PACING_SHARE: f64 = 0.1;

const CHANCE_DEVIATIONS: f64 = 3.0;

/// What is known of a phase's surroundings.
#[derive(Default)]
pub struct Surroundings {
    /// The most by which late phase boundaries can have moved the difference of the totals.
    pub bound: u64,
    /// The phase starts at another moment on the new side.
    pub has_shifted: bool,
    /// The functions that also run in other phases.
    pub elsewhere: BTreeSet<String>,
    /// How often a benchmark ran. Each of its runs can catch one interrupt more or less.
    pub repeats: u64,
}

pub struct Clock<'a> {
    sides: [&'a Work; 2],
    pub paced: BTreeSet<&'a str>,
    /// Each stray call's caller and callee, and by how much it adds to the new side's work.
    strays: Vec<(&'a str, &'a str, f64)>,
}

impl<'a> Clock<'a> {
    pub fn new(sides @ [base, new]: [&'a Work; 2], surroundings: &Surroundings) -> Self {
        let paced = sides.iter().flat_map(|it| it.paced.iter().flatten().map(String::as_str));
        let is_edited = |name: &str| {
            base.functions
                .get(name)
                .zip(new.functions.get(name))
                .is_some_and(|(a, b)| a.code != b.code)
        };
        let calls = sides.iter().flat_map(|it| &it.functions);
        let calls = calls
            .flat_map(|(caller, it)| it.callees.keys().map(move |callee| (&**caller, &**callee)));
        let strays = BTreeSet::from_iter(calls).into_iter().filter_map(|(caller, callee)| {
            let callers = sides.map(|side| side.functions.get(caller));
            let pair @ [before, after] =
                &callers.map(|it| it.map(|it| it.calls_to(callee)).unwrap_or_default());
            let more = after.count.mean() - before.count.mean();
            // Interrupts that fall into many short runs by chance vary as a Poisson count does.
            let by_chance =
                CHANCE_DEVIATIONS * (before.count.mean().midpoint(after.count.mean())).sqrt();
            let is_by_chance = caller == INTERRUPTS && surroundings.elsewhere.contains(callee);
            let most = if is_by_chance { by_chance.min(surroundings.repeats as f64) } else { 0.0 };
            let is_few = (1.0..=most.max(1.0)).contains(&more.abs());
            (pair.iter().all(|it| it.count.is_steady()) && is_few).then_some(())?;
            let (fewer, often) = if more > 0.0 { (before, after) } else { (after, before) };
            let cost = often.work.mean() / often.count.mean();
            let is_periodic = match caller {
                INTERRUPTS => {
                    fewer.count.mean() > 0.0
                        || surroundings.has_shifted && cost <= UNPROVEN_SHARE * base.total.mean()
                        || surroundings.elsewhere.contains(callee)
                }
                // A task's own loop can run a job for each interrupt.
                _ => {
                    surroundings.has_shifted
                        && !is_edited(caller)
                        && callers.iter().flatten().all(|it| it.entries.mean() <= 1.0)
                        && (2.0..=interrupts(base) + 1.0).contains(&fewer.count.mean())
                }
            };
            is_periodic.then_some((caller, callee, more * cost))
        });
        let paced = BTreeSet::from_iter(paced);
        Self { sides, strays: strays.filter(|it| !paced.contains(it.0)).collect(), paced }
    }

    /// The work of each run of each side, had the clock given it the base's rounds and calls.
    pub fn totals(&self) -> [Vec<f64>; 2] {
        let strays = [0.0, self.strays.iter().map(|it| it.2).sum()];
        [0, 1].map(|side| {
            let missed =
                |run| self.paced.iter().map(|it| self.missed_rounds(side, run, it)).sum::<f64>();
            self.sides[side]
                .each_run(|run| self.sides[side].total.at(run) + missed(run) - strays[side])
        })
    }

    /// Whether paced loops are the body of the phase, and not just a timed spin within it.
    pub fn sets_length(&self) -> bool {
        let base = self.sides[0];
        let paced = self.paced.iter().filter_map(|name| base.functions.get(*name));
        paced.map(Function::total).sum::<f64>() > PACING_SHARE * base.total.mean()
    }

    /// Whether the clock alone decides how often a function calls `callee`.
    pub fn decides(&self, function: &str, callee: Option<&str>) -> bool {
        function == INTERRUPTS && self.sets_length()
            || self.strays.iter().any(|it| (it.0, Some(it.1)) == (function, callee))
    }

    /// Whether any interrupt arrived.
    pub fn ticks(&self) -> bool {
        self.sides.iter().any(|it| interrupts(it) > 0.0)
    }

    /// The cost of the rounds that loops lost on the new side, and the negative cost of those that they
    /// gained, each with the function that has most of it. Loops are summed because one deadline can pace
    /// several tasks. There is no result once a run has tested which loops are paced.
    pub fn changes_of_pace(&self) -> impl Iterator<Item = (&'a str, f64)> {
        let is_untested = self.sides.iter().all(|it| it.may_be_paced());
        let untested = self.sides[0].functions.keys().filter(|_| is_untested);
        let costs = untested.map(|name| (name.as_str(), self.missed_rounds(1, 0, name)));
        let (lost, gained): (Vec<_>, Vec<_>) = costs.partition(|it| it.1 > 0.0);
        [lost, gained].into_iter().filter_map(|costs| {
            let (largest, _) = costs.iter().max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))?;
            Some((*largest, costs.iter().map(|it| it.1).sum()))
        })
    }

    /// What one run would have cost more, had this function's loop made as many rounds as in the base.
    fn missed_rounds(&self, side: usize, run: usize, name: &str) -> f64 {
        let looping = |side: usize| {
            self.sides[side].functions.get(name).filter(|it| !it.rounds.is_ever_zero())
        };
        let Some((base, function)) = looping(0).zip(looping(side)) else { return 0.0 };
        let paces = self.sides[0].each_run(|run| base.pace(run));
        let work =
            function.own.at(run) + function.calls().map(|(_, it)| it.work.at(run)).sum::<f64>();
        work * (paces.iter().sum::<f64>() / paces.len() as f64 / function.pace(run) - 1.0)
    }
}

fn interrupts(side: &Work) -> f64 {
    side.functions
        .get(INTERRUPTS)
        .into_iter()
        .flat_map(Function::calls)
        .map(|it| it.1.count.mean())
        .sum()
}
