//! Finds the few functions that are the *sources of variance* between runs of one job, such as a
//! spin lock, so that the user can `--ignore` them.
//!
//! One run's samples are too coarse for a spread of a percent, and its counted stacks too many to
//! keep. So each run gives its functions' `self` costs, which can be exact, and the samples of all runs
//! together only say how each such cost divides among the stacks that lead to it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::statistics::variance;
use crate::query::Profile;
use crate::support::{Table, intern};

/// Later runs are not used, as they would take memory and add little.
const MAX_RUNS: usize = 100;
const MAX_SOURCES: usize = 4;
/// The share of the steady work that may be left out along with the sources.
const MAX_WORK_LOST: f64 = 0.1;
/// The share of the cost that must be left to measure.
const MIN_COST_LEFT: f64 = 0.01;
/// Each further source must remove this share of the variance that is left.
const MIN_GAIN: f64 = 0.3;
/// Each source must also remove this share of the original variance. With few runs, some function
/// always seems to explain the last of the variance.
const MIN_GAIN_OF_ALL: f64 = 0.03;
/// A candidate that removes this share of what the best candidate removes counts as equally good.
const NEAR_BEST: f64 = 0.95;
/// The search ends at this share of the variance, which is a twentieth of the spread.
const ENOUGH: f64 = 0.0025;
/// Sources that leave more than this share of the variance explain too little to be named.
const MAX_UNEXPLAINED: f64 = 0.5;

/// The functions whose cost, with all beneath them, explains most of a phase's spread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VarianceSources {
    pub phase: String,
    /// The function that explains most comes first.
    pub functions: Vec<String>,
    /// An estimate of the spread without these functions, in percent of what is then left.
    pub remaining_spread_percent: f64,
    /// Whether the estimate follows from exact counts, and not from samples alone.
    pub exact: bool,
}

/// Gathers the costs of the first event's main phase over several runs. A function is an index
/// into `names`.
#[derive(Default)]
pub struct VarianceSearch {
    phase: String,
    /// What one sample weighs, or zero if the costs were counted.
    period: u64,
    names: Table<String>,
    /// For each run, the `self` cost of each function.
    runs: Vec<BTreeMap<usize, u64>>,
    /// Each stack, root first, with its weight summed over all runs.
    stacks: BTreeMap<Vec<usize>, u64>,
}

/// A part of the phase's cost.
#[derive(Clone)]
struct Share {
    /// The share's cost in each run.
    costs: Vec<f64>,
    /// The mean cost of the share's functions that hardly vary, which are taken to be real work.
    work: f64,
}

/// A function, and what ignoring it would do.
struct Candidate {
    function: usize,
    /// The share that would be left out with the function, and the share that would remain.
    removed: Share,
    left: Share,
    /// The function's greatest depth in a stack.
    depth: usize,
}

impl VarianceSearch {
    pub fn of(first: &Profile) -> Self {
        let mut search = Self::default();
        search.add(first);
        search
    }

    pub fn add(&mut self, profile: &Profile) {
        let view = profile.view(profile.main_selection());
        self.phase = view.selection.name().into();
        self.period = if view.is_exact() { 0 } else { profile.event().period };
        let name = |function| profile.sites.full_name(function);
        let stacks = view.samples.iter().map(|(key, it)| (profile.functions(key.stack), it.weight));
        self.add_run(
            view.costs().iter().map(|(function, cost)| (name(*function), cost.self_cost)),
            stacks.map(|(functions, weight)| (functions.map(name).collect(), weight)),
        );
    }

    pub(super) fn add_run<'a>(
        &mut self,
        self_costs: impl Iterator<Item = (&'a str, u64)>,
        stacks: impl Iterator<Item = (Vec<&'a str>, u64)>,
    ) {
        if self.runs.len() == MAX_RUNS {
            return;
        }
        let mut index = |name: &str| intern(&mut self.names, name) as usize;
        self.runs.push(self_costs.map(|(name, cost)| (index(name), cost)).collect());
        for (stack, weight) in stacks.filter(|(stack, weight)| !stack.is_empty() && *weight > 0) {
            let sum = self.stacks.entry(stack.into_iter().map(&mut index).collect()).or_default();
            *sum = sum.saturating_add(weight);
        }
    }

    /// Picks sources greedily. Gives `None` if the total is steady, or only real work varies.
    pub fn sources(&self) -> Option<VarianceSources> {
        let (mut stacks, whole) = self.shares();
        let (mut left, mut chosen) = (whole.clone(), Vec::new());
        // The shares are not whole numbers, so a total that does not vary still has a trace of variance.
        let enough = (ENOUGH * whole.variance()).max(0.01);
        while chosen.len() < MAX_SOURCES && left.variance() > enough {
            let Some(best) = self.best_candidate(&stacks, &left, &whole) else { break };
            stacks.retain(|(stack, _)| !stack.contains(&best.function));
            chosen.push(self.names[best.function].clone());
            left = best.left;
        }
        let explains_enough = left.variance() <= MAX_UNEXPLAINED * whole.variance();
        (explains_enough && !chosen.is_empty()).then(|| VarianceSources {
            phase: self.phase.clone(),
            functions: chosen,
            remaining_spread_percent: left.spread_percent(),
            exact: self.period == 0,
        })
    }

    /// Each stack's share, and their sum. A function without samples is a stack by itself.
    fn shares(&self) -> (Vec<(Vec<usize>, Share)>, Share) {
        let costs_of = |function| {
            let costs = self.runs.iter().map(|run| run.get(&function).map_or(0.0, |&it| it as f64));
            Share { costs: costs.collect(), work: 0.0 }
        };
        let mut leaves: Vec<_> = (0..self.names.len()).map(costs_of).collect();
        let total = self.sum(&leaves);
        for leaf in &mut leaves {
            // Work is what varies much less than the total does, apart from the noise of sampling.
            let calm = (leaf.mean() / total.mean() / 2.0).powi(2) * total.variance();
            if leaf.variance() <= calm + leaf.mean() * self.period as f64 {
                leaf.work = leaf.mean();
            }
        }
        let mut sampled = vec![0.0; leaves.len()];
        let stacks =
            || self.stacks.iter().map(|(it, &weight)| (it, it[it.len() - 1], weight as f64));
        stacks().for_each(|(_, leaf, weight)| sampled[leaf] += weight);
        let divided = stacks().map(|(stack, leaf, weight)| {
            (stack.clone(), self.sum(&[]).plus(&leaves[leaf], weight / sampled[leaf]))
        });
        let unsampled = (0..leaves.len()).filter(|&leaf| sampled[leaf] == 0.0);
        let shares = divided.chain(unsampled.map(|leaf| (vec![leaf], leaves[leaf].clone())));
        (shares.collect(), self.sum(&leaves))
    }

    /// Of the functions that remove about the most variance, gives the one that hides the least work.
    fn best_candidate(
        &self,
        stacks: &[(Vec<usize>, Share)],
        left: &Share,
        whole: &Share,
    ) -> Option<Candidate> {
        let mut beneath = vec![(self.sum(&[]), 0); self.names.len()];
        let mut callers_at_root = BTreeSet::<usize>::new();
        for (stack, share) in stacks {
            if let [root, _, ..] = stack[..] {
                callers_at_root.insert(root);
            }
            let depths: BTreeMap<_, _> = stack.iter().copied().zip(0..).collect();
            for (function, depth) in depths {
                let (sum, deepest) = &mut beneath[function];
                sum.add(share, 1.0);
                *deepest = depth.max(*deepest);
            }
        }
        let candidates = beneath.into_iter().enumerate().map(|(function, (removed, depth))| {
            Candidate { function, left: left.clone().plus(&removed, -1.0), removed, depth }
        });
        let gain = |candidate: &Candidate| left.variance() - candidate.left.variance();
        let is_fit = |it: &Candidate| {
            let name = &self.names[it.function];
            let is_root = name == "main" || it.depth == 0 && callers_at_root.contains(&it.function);
            !is_root
                && !name.starts_with('[')
                && gain(it) >= MIN_GAIN * left.variance()
                && gain(it) >= MIN_GAIN_OF_ALL * whole.variance()
                && it.left.work >= (1.0 - MAX_WORK_LOST) * whole.work
                && it.left.mean() >= MIN_COST_LEFT * whole.mean()
        };
        let fit: Vec<_> = candidates.filter(is_fit).collect();
        let best = fit.iter().map(gain).fold(0.0, f64::max);
        let near_best = fit.into_iter().filter(|it| gain(it) >= NEAR_BEST * best);
        near_best.min_by_key(|it| {
            // Work counts in thousandths, as a trace of it is no reason to explain less.
            let work = (1000.0 * it.removed.work / whole.work.max(1.0)) as u64;
            (work, it.left.variance().sqrt().round() as u64, usize::MAX - it.depth)
        })
    }

    fn sum(&self, shares: &[Share]) -> Share {
        let nothing = Share { costs: vec![0.0; self.runs.len()], work: 0.0 };
        shares.iter().fold(nothing, |sum, share| sum.plus(share, 1.0))
    }
}

impl Share {
    fn add(&mut self, other: &Self, factor: f64) {
        self.costs.iter_mut().zip(&other.costs).for_each(|(cost, more)| *cost += factor * more);
        self.work += factor * other.work;
    }

    fn plus(mut self, other: &Self, factor: f64) -> Self {
        self.add(other, factor);
        self
    }

    fn mean(&self) -> f64 {
        self.costs.iter().sum::<f64>() / self.costs.len() as f64
    }

    fn variance(&self) -> f64 {
        variance(&self.costs)
    }

    fn spread_percent(&self) -> f64 {
        let most = self.costs.iter().copied().reduce(f64::max).unwrap_or(0.0);
        let least = self.costs.iter().copied().reduce(f64::min).unwrap_or(0.0);
        ((most - least) * 1e6 / self.mean().max(1.0)).round() / 1e4
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each stack has its cost in four runs.
    fn sources(stacks: &[(&str, [u64; 4])]) -> Option<VarianceSources> {
        let mut search = VarianceSearch::default();
        for run in 0..4 {
            let stacks =
                stacks.iter().map(|(it, costs)| (Vec::from_iter(it.split(';')), costs[run]));
            let mut self_costs = BTreeMap::new();
            for (stack, cost) in stacks.clone() {
                *self_costs.entry(stack[stack.len() - 1]).or_default() += cost;
            }
            search.add_run(self_costs.into_iter(), stacks);
        }
        search.sources()
    }

    const STEADY: [u64; 4] = [50_000; 4];
    const SPINNING: [u64; 4] = [10_000, 40_000, 20_000, 90_000];
    const IDLING: [u64; 4] = [70_000, 50_000, 5_000, 30_000];

    #[test]
    fn a_lock_is_named_and_not_the_system_call_that_takes_it() {
        let found =
            sources(&[("start;sys_write;copy", STEADY), ("start;sys_write;acquire", SPINNING)]);
        let found = found.unwrap();
        assert_eq!(
            (found.functions, found.remaining_spread_percent),
            (vec!["acquire".into()], 0.0)
        );
    }

    #[test]
    fn one_caller_stands_for_all_that_varies_beneath_it() {
        let found = sources(&[
            ("start;boot;idle;poll", IDLING),
            ("start;boot;idle;check", IDLING),
            ("start;boot;idle", IDLING),
            ("trap;sys_write;copy", STEADY),
            ("trap;sys_write;acquire", SPINNING),
        ]);
        assert_eq!(found.unwrap().functions, ["idle", "acquire"]);
    }

    #[test]
    fn nothing_is_named_where_only_real_work_or_a_root_would_do() {
        assert_eq!(sources(&[("start;write;copy", STEADY), ("start;write", SPINNING)]), None);
        assert_eq!(sources(&[("start;main", SPINNING), ("trap;copy", STEADY)]), None);
        assert_eq!(sources(&[("start;[unknown]", SPINNING), ("trap;copy", STEADY)]), None);
        assert_eq!(sources(&[("start;everything", SPINNING)]), None);
        assert_eq!(sources(&[("start;a", STEADY), ("start;b", STEADY)]), None);
    }
}
