//! Finds work that was under way before a typed workload's Enter, and went on into the workload. The
//! typist cannot wait for such work to end in a guest that never halts.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::profile::Profile;
use super::selection::Selection;
use crate::model::SiteId;
use crate::window::{Phase, Trigger};

/// The typist leaves the guest at its prompt for more instructions than this before it presses Enter.
const AT_PROMPT: u64 = 2_000_000;
/// Less than this share of the workload's work cannot be told from the error of sampling.
const LEAST_SHARE: f64 = 0.05;

/// The names of a stack's functions, which are the same in the profile of each benchmark.
type Path<'a> = Vec<&'a str>;

impl Profile {
    /// The function with most of that work, if there is any.
    pub(crate) fn leftover_work(&self) -> Option<&str> {
        let window = self.window();
        let may_be_busy = window.spec.typing.as_ref()?.may_be_busy;
        window.start.as_ref().filter(|it| may_be_busy && it.trigger == Trigger::Command)?;
        self.counted.as_ref()?;
        let (boot, mut age) = (self.view(Selection::Phase(Phase::Boot)), 0);
        let recent = boot.ticks().rev().map(|(tick, _)| tick).take_while(|tick| {
            age += tick.amount.weight;
            age <= AT_PROMPT
        });
        let recent =
            self.with_idleness(recent.map(|tick| self.path(self.sites_of(tick.key.stack))));
        if window.spec.workloads.is_empty() {
            return self.continued_work(Selection::Phase(Phase::Workload), &recent);
        }
        // Between several typed commands the guest is at its prompt, which no limit holds.
        self.detailed_benchmarks()
            .iter()
            .find_map(|it| it.continued_work(Selection::Whole, &recent))
    }

    fn path(&self, sites: &[SiteId]) -> Path<'_> {
        sites
            .iter()
            .map(|&site| self.sites.label(self.sites.get(site).frames[0].function))
            .collect()
    }

    /// Says of each call path whether it mostly waited during boot. A scheduler's idle loop does, although
    /// the same code works in the workload.
    fn with_idleness<'a>(
        &'a self,
        paths: impl Iterator<Item = Path<'a>>,
    ) -> FxHashMap<Path<'a>, bool> {
        let boot = self.view(Selection::Phase(Phase::Boot));
        let loops =
            FxHashSet::from_iter(boot.waiting_by_loop().iter().map(|it| self.sites.label(it.0)));
        // A walked and a counted stack can differ at the root, so both are cut at the function of the loop.
        let from_loop =
            |path: &Path<'a>| Some(path[path.iter().position(|it| loops.contains(it))?..].to_vec());
        let mut balance = FxHashMap::<_, i128>::default();
        for (row, work, waiting) in boot.work_by_row() {
            if let Some(path) = from_loop(&self.path(&self.tree.sites(row))) {
                *balance.entry(path).or_default() += i128::from(waiting) - i128::from(work);
            }
        }
        let is_idle = |path: &Path<'a>| {
            from_loop(path).and_then(|it| balance.get(&it)).is_some_and(|&it| it > 0)
        };
        paths.map(|path| (path.clone(), is_idle(&path))).collect()
    }

    /// The function in which the selection does most of its work on the `recent` call paths.
    fn continued_work(&self, selection: Selection, recent: &FxHashMap<Path, bool>) -> Option<&str> {
        let workload = self.view(selection);
        let waiting = workload.waiting()?;
        let is_idle = |stack| recent.get(&self.path(self.sites_of(stack))).copied();
        let continued = workload.samples.iter().filter(|(key, _)| is_idle(key.stack).is_some());
        let continued = continued.collect_vec();

        // Idling goes on too, so only what exceeds all waiting and its error of sampling is surely work.
        let (samples, weight) =
            continued.iter().fold((0, 0), |sum, (_, it)| (sum.0 + it.samples, sum.1 + it.weight));
        let error = 3.0 * (waiting as f64 * weight as f64 / samples.max(1) as f64).sqrt();
        let work = weight.saturating_sub(waiting) as f64 - error;
        let busy = continued.iter().filter(|it| is_idle(it.0.stack) == Some(false));
        if busy.map(|it| it.1.samples).sum::<u64>() < 2
            || work < LEAST_SHARE * (workload.total() - waiting) as f64
        {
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
