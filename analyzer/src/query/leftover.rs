//! Finds work that was under way before a typed workload's Enter, and went on into the workload. The
//! typist cannot wait for such work to end in a guest that never halts.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::profile::{Profile, StackId};
use super::selection::Selection;
use crate::window::{Phase, Trigger};

/// The typist leaves the guest at its prompt for more instructions than this before it presses Enter.
const AT_PROMPT: u64 = 2_000_000;
/// Less than this share of the workload's work cannot be told from the error of sampling.
const LEAST_SHARE: f64 = 0.05;

impl Profile {
    /// The function with most of that work, if there is any.
    pub(crate) fn leftover_work(&self) -> Option<&str> {
        let window = self.window();
        let may_be_busy = window.spec.typing.as_ref()?.may_be_busy;
        window.start.as_ref().filter(|it| may_be_busy && it.trigger == Trigger::Command)?;
        let (boot, mut age) = (self.view(Selection::Phase(Phase::Boot)), 0);
        let recent = boot.ticks().rev().map(|(tick, _)| tick).take_while(|tick| {
            age += tick.amount.weight;
            age <= AT_PROMPT
        });
        let recent = FxHashSet::from_iter(recent.map(|tick| self.path_of(tick.key.stack)));
        if window.spec.workloads.is_empty() {
            return self.continued_work(Selection::Phase(Phase::Workload), &recent);
        }
        // Between several typed commands the guest is at its prompt, which no limit holds.
        self.detailed_benchmarks()
            .iter()
            .find_map(|it| it.continued_work(Selection::Whole, &recent))
    }

    fn path_of(&self, stack: StackId) -> Vec<&str> {
        let label = |&site| self.sites.label(self.sites.get(site).frames[0].function);
        self.sites_of(stack).iter().map(label).collect()
    }

    /// The function in which the selection does most of its work on the `recent` call paths.
    fn continued_work(&self, selection: Selection, recent: &FxHashSet<Vec<&str>>) -> Option<&str> {
        let workload = self.view(selection);
        let waiting = workload.waiting()?;
        let continued =
            workload.samples.iter().filter(|(key, _)| recent.contains(&self.path_of(key.stack)));
        let continued = continued.collect_vec();

        // Idling goes on too, so only what exceeds all waiting and its error of sampling is surely work.
        let (samples, weight) =
            continued.iter().fold((0, 0), |sum, (_, it)| (sum.0 + it.samples, sum.1 + it.weight));
        // A path cost no more than the counted total of any function on it, however many samples it drew.
        let totals = FxHashMap::from_iter(workload.costs().iter().map(|(id, it)| (*id, it.total)));
        let narrowest = |stack| {
            let functions =
                self.sites_of(stack).iter().map(|&it| self.sites.get(it).frames[0].function);
            functions.filter_map(|it| Some((*totals.get(&it)?, it))).min()
        };
        let bounds = FxHashSet::from_iter(continued.iter().map(|it| narrowest(it.0.stack)));
        let bounds = bounds.into_iter().map(|it| it.map_or(u64::MAX, |(total, _)| total));
        let weight = weight.min(bounds.fold(0, u64::saturating_add));
        let error = 3.0 * (waiting as f64 * weight as f64 / samples.max(1) as f64).sqrt();
        let work = weight.saturating_sub(waiting) as f64 - error;
        if samples < 2 || work < LEAST_SHARE * (workload.total() - waiting) as f64 {
            return None;
        }
        let leaves = FxHashSet::from_iter(
            continued.iter().map(|it| self.leaf(it.0.stack).frames[0].function),
        );
        let costs = workload.costs().iter().filter(|(function, _)| leaves.contains(function));
        let (function, _) = costs.max_by_key(|(_, cost)| cost.own.saturating_sub(cost.waiting))?;
        Some(self.sites.label(*function))
    }
}
