//! The work of one phase in each run of one side, by function. Waiting is left out of every count.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::compare::figure::Series;
use crate::compare::statistics::variance;

/// These two stand as the callers of handlers, and of the functions with which stacks start.
pub const INTERRUPTS: &str = "[interrupts]";
pub const ROOTS: &str = "[roots]";
/// A loop is paced by the clock if it loses this share of its rounds on a processor half as fast.
const PACED_LOSS: f64 = 0.25;
/// A loop with less than this share of the work is never taken for paced, as some lose rounds by chance.
const LEAST_PACED_SHARE: f64 = 0.001;
/// The clock can only have set a phase's length if the length varies by less than this share.
const STEADY_LENGTH: f64 = 0.02;

/// A count in each run. One number stands for all runs if they agree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts(Vec<u64>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    /// This is never above the most schedules that a job can have.
    pub(super) runs: u8,
    pub(super) total: Counts,
    pub(super) waiting: Counts,
    /// How many bytes, calls or runs of a benchmark the work was for, if the phase has an amount.
    #[serde(default, skip_serializing_if = "Counts::is_ever_zero")]
    pub(super) amounts: Counts,
    /// A digest of where the code and the data lie.
    pub(super) layout: u32,
    /// The functions whose outermost loop is paced by the clock, or `None` if that was not tested.
    pub(super) paced: Option<Vec<String>>,
    /// A baseline has these only for the phases that a limit is on.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) functions: BTreeMap<String, Function>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredFunction", into = "StoredFunction")]
pub struct Function {
    /// A digest of the function's machine code.
    pub code: u32,
    pub entries: Counts,
    pub own: Counts,
    /// The rounds of the function's outermost loop.
    pub rounds: Counts,
    /// By callee, and then by the digest of the source line that calls.
    pub callees: BTreeMap<String, BTreeMap<u32, Calls>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Calls {
    /// From how many instructions the calls came.
    pub sites: u32,
    pub count: Counts,
    /// The work of the callee and of all that it called.
    pub work: Counts,
}

/// A function is stored as a list, so that it takes one line of a baseline.
type StoredFunction = (u32, Counts, Counts, Counts, Vec<(String, Vec<StoredCalls>)>);
type StoredCalls = (u32, u32, Counts, Counts);

impl From<StoredFunction> for Function {
    fn from((code, entries, own, rounds, callees): StoredFunction) -> Self {
        let of_line = |(line, sites, count, work)| (line, Calls { sites, count, work });
        let callees =
            callees.into_iter().map(|(name, it)| (name, it.into_iter().map(of_line).collect()));
        Self { code, entries, own, rounds, callees: callees.collect() }
    }
}

impl From<Function> for StoredFunction {
    fn from(Function { code, entries, own, rounds, callees }: Function) -> Self {
        let of_line = |(line, Calls { sites, count, work })| (line, sites, count, work);
        let callees =
            callees.into_iter().map(|(name, it)| (name, it.into_iter().map(of_line).collect()));
        (code, entries, own, rounds, callees.collect())
    }
}

impl Counts {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values = Vec::from_iter(values.into_iter().map(|it| it.round() as u64));
        if values.iter().all(|&it| it == values[0]) {
            values.truncate(values.first().map_or(0, |&it| usize::from(it > 0)));
        }
        Self(values)
    }

    pub fn at(&self, run: usize) -> f64 {
        self.0.get(run).or(self.0.first()).map_or(0.0, |&it| it as f64)
    }

    pub fn mean(&self) -> f64 {
        self.0.iter().map(|&it| it as f64).sum::<f64>() / self.0.len().max(1) as f64
    }

    pub fn is_steady(&self) -> bool {
        self.0.len() <= 1
    }

    pub fn is_ever_zero(&self) -> bool {
        self.0.is_empty() || self.0.contains(&0)
    }

    /// Adds a share of other counts of the same runs.
    pub fn add(&mut self, more: &Self, share: f64) {
        *self = Self::of(
            (0..self.0.len().max(more.0.len())).map(|run| self.at(run) + share * more.at(run)),
        );
    }

    /// Adds the run that follows `runs` others.
    fn push(&mut self, runs: usize, next: &Self) {
        *self = Self::of((0..runs).map(|run| self.at(run)).chain([next.at(0)]));
    }
}

impl Calls {
    pub fn add(&mut self, more: &Self, share: f64) {
        self.sites = self.sites.saturating_add(more.sites);
        self.count.add(&more.count, share);
        self.work.add(&more.work, share);
    }
}

impl Function {
    /// The calls to one callee from the chosen lines.
    pub fn calls_from(&self, callee: &str, is_chosen: impl Fn(u32) -> bool) -> Calls {
        let (mut sum, lines) = (Calls::default(), self.callees.get(callee).into_iter().flatten());
        lines.filter(|(line, _)| is_chosen(**line)).for_each(|(_, calls)| sum.add(calls, 1.0));
        sum
    }

    pub fn calls_to(&self, callee: &str) -> Calls {
        self.calls_from(callee, |_| true)
    }

    /// The calls of each line, with their callee.
    pub fn calls(&self) -> impl Iterator<Item = (&String, &Calls)> {
        self.callees.iter().flat_map(|(callee, lines)| lines.values().map(move |it| (callee, it)))
    }

    /// The mean work of the function and of all that it calls.
    pub fn total(&self) -> f64 {
        self.own.mean() + self.calls().map(|(_, it)| it.work.mean()).sum::<f64>()
    }

    /// The rounds of the outermost loop for each entry, in one run.
    pub fn pace(&self, run: usize) -> f64 {
        self.rounds.at(run) / self.entries.at(run).max(1.0)
    }
}

impl Work {
    /// An upper estimate of what one round costs in the loop whose rounds cost most.
    pub(in crate::compare) fn costliest_round(&self) -> f64 {
        let share = |cost: &Counts, count: &Counts| {
            if count.mean() >= 2.0 { cost.mean() / count.mean() } else { 0.0 }
        };
        let round = |it: &Function| {
            share(&it.own, &it.rounds)
                + it.calls().map(|(_, calls)| share(&calls.work, &calls.count)).sum::<f64>()
        };
        self.functions.values().map(round).fold(0.0, f64::max)
    }

    pub(super) fn each_run(&self, value: impl Fn(usize) -> f64) -> Vec<f64> {
        (0..self.runs.max(1).into()).map(value).collect()
    }

    pub(in crate::compare) fn waiting(&self) -> Series {
        Series::Runs(
            self.each_run(|run| self.waiting.at(run)).into_iter().map(|it| it as u64).collect(),
        )
    }

    /// The mean work of a function's own instructions.
    pub(in crate::compare) fn own_of(&self, function: &str) -> f64 {
        self.functions.get(function).map_or(0.0, |it| it.own.mean())
    }

    /// The mean work of a run.
    pub fn mean(&self) -> u64 {
        self.total.mean().round() as u64
    }

    /// The same without its functions.
    pub(in crate::compare) fn totals_alone(&self) -> Self {
        let (total, waiting, paced) =
            (self.total.clone(), self.waiting.clone(), self.paced.clone());
        Self {
            total,
            waiting,
            amounts: self.amounts.clone(),
            paced,
            functions: BTreeMap::new(),
            ..*self
        }
    }

    /// Adds the next run of the same job.
    pub(in crate::compare) fn add(&mut self, mut next: Self) {
        let runs = self.runs.into();
        self.total.push(runs, &next.total);
        self.waiting.push(runs, &next.waiting);
        self.amounts.push(runs, &next.amounts);
        for (name, Function { code, .. }) in &next.functions {
            self.functions
                .entry(name.clone())
                .or_insert_with(|| Function { code: *code, ..Function::default() });
        }
        for (name, function) in &mut self.functions {
            let more = next.functions.remove(name).unwrap_or_default();
            function.entries.push(runs, &more.entries);
            function.own.push(runs, &more.own);
            function.rounds.push(runs, &more.rounds);
            for (callee, lines) in &more.callees {
                let known = function.callees.entry(callee.clone()).or_default();
                lines.keys().for_each(|&line| _ = known.entry(line).or_default());
            }
            for (callee, lines) in &mut function.callees {
                for (line, calls) in lines {
                    let more = more.calls_from(callee, |it| it == *line);
                    calls.sites = calls.sites.max(more.sites);
                    calls.count.push(runs, &more.count);
                    calls.work.push(runs, &more.work);
                }
            }
        }
        self.runs = self.runs.saturating_add(1);
    }

    /// Whether a run on a slower processor could show something new: that the clock paces some loop.
    pub fn may_be_paced(&self) -> bool {
        let lengths = self.each_run(|run| self.total.at(run) + self.waiting.at(run));
        self.paced.is_none()
            && variance(&lengths).sqrt() <= STEADY_LENGTH * lengths[0]
            && self.functions.values().any(|it| !it.rounds.is_ever_zero())
    }

    /// Finds the paced loops, from a run in which each instruction took twice the guest's time.
    pub(in crate::compare) fn find_paced(&mut self, slower: &Self) {
        let is_paced = |(name, function): &(&String, &Function)| {
            let Some(slowed) = slower.functions.get(*name).filter(|it| !it.own.is_ever_zero())
            else {
                return false;
            };
            let has_lost = |count: fn(&Function, usize) -> f64| {
                let usual = self.each_run(|run| count(function, run));
                usual.into_iter().all(|usual| count(slowed, 0) < (1.0 - PACED_LOSS) * usual)
            };
            // A loop that only takes the same items in smaller batches keeps its rounds.
            has_lost(Function::pace)
                && has_lost(|it, run| it.rounds.at(run))
                && function.total() >= LEAST_PACED_SHARE * self.total.mean()
        };
        self.paced =
            Some(self.functions.iter().filter(is_paced).map(|(name, _)| name.clone()).collect());
    }
}
