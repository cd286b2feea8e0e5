//! A [`View`] is the samples of one [`Selection`] of a profile. It computes totals and each
//! function's cost.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use itertools::{Either, Itertools};
use qperf_format::arch::Mode;
use qperf_format::event::EventKind;

use super::call_tree::TreeKey;
use super::options::GroupBy;
use super::profile::{Profile, SampleKey};
use super::selection::Selection;
use super::sites::FunctionId;
use super::sums::{FunctionCost, Sums};
use crate::model::{ExactCount, IgnoreOutcome, Site, SiteId};
use crate::raw::{Amount, Tick};
use crate::suite::BENCHMARK_PREFIX;
use crate::window::Phase;

/// Some of a profile's samples.
pub struct View<'a> {
    pub(crate) profile: &'a Profile,
    pub(crate) selection: Selection,
    pub(crate) samples: Vec<(SampleKey, Amount)>,
    /// For the focus, whether each row of the profile's tree is in it.
    focused: Option<&'a [bool]>,
    pub(super) sums: &'a Sums,
}

impl Profile {
    /// Selects samples to show.
    pub fn view(&self, selection: Selection) -> View<'_> {
        let focused = (selection == Selection::Focus)
            .then(|| self.sites.focused(self.options().focus.as_deref()));
        let is_shown = |(key, _): &&(SampleKey, Amount)| match &focused {
            Some(focused) => self.functions(key.stack).any(|it| focused[it as usize]),
            None => selection.includes(key.phase),
        };
        let samples = self.samples.iter().filter(is_shown).copied().collect();
        let has_focus = |focused: &[bool], site| {
            self.sites.get(site).frames.iter().any(|it| focused[it.function as usize])
        };
        let sums = &self.sums[selection.index()];
        let rows = |focused: &[bool]| {
            self.tree.inherited(false, |above, site| above || has_focus(focused, site))
        };
        let focused = focused.map(|focused| &sums.focused.get_or_init(|| rows(&focused))[..]);
        View { profile: self, selection, samples, focused, sums }
    }

    /// The one phase that was recorded, or the workload if there is one, or else the whole run.
    pub fn main_selection(&self) -> Selection {
        if self.query.benchmark.is_some() {
            Selection::Whole
        } else if let Some(phase) = self.settings().only {
            Selection::Phase(phase)
        } else if self.window().has_workload() {
            Selection::Phase(Phase::Workload)
        } else {
            Selection::Whole
        }
    }

    /// The selections that add up to the run: its phases, or the whole if it has none.
    pub(crate) fn phases(&self) -> Vec<Selection> {
        if self.query.benchmark.is_some() {
            vec![Selection::Whole]
        } else if let Some(phase) = self.settings().only {
            vec![Selection::Phase(phase)]
        } else if self.window().is_used() {
            Phase::ALL.map(Selection::Phase).into()
        } else {
            vec![Selection::Whole]
        }
    }

    /// The phases, and the focus if there is one.
    pub(crate) fn selections(&self) -> Vec<Selection> {
        let focus = self.options().focus.is_some().then_some(Selection::Focus);
        self.phases().into_iter().chain(focus).collect()
    }

    pub(crate) fn views(&self) -> Vec<View<'_>> {
        self.selections().into_iter().map(|selection| self.view(selection)).collect()
    }

    /// The selected samples that pass the options' filters, each with the index of its raw stack.
    pub(super) fn raw_samples(&self, selection: Selection) -> impl Iterator<Item = (u32, Amount)> {
        let (raw, tally) = (self.raw(), self.tally());
        tally.samples.iter().filter_map(move |(&(context, stack), &amount)| {
            let (context, _) = tally.contexts.get_index(context as usize)?;
            let task = context.task.map(|task| &raw.places.tasks[task as usize]);
            let is_kept = selection.includes(context.phase)
                && self.options().includes(context.cpu, task)
                && !matches!(self.model.outcomes[stack as usize], IgnoreOutcome::Ignored);
            is_kept.then_some((stack, amount))
        })
    }
}

impl<'a> View<'a> {
    /// The view's name in a sentence, such as "workload" or "benchmark sha256".
    pub(crate) fn name(&self) -> String {
        match (self.profile.query.benchmark, self.selection) {
            (Some(index), Selection::Whole) => {
                format!("{BENCHMARK_PREFIX}{}", self.profile.raw().suite.name(index))
            }
            (_, selection) => selection.name().into(),
        }
    }

    /// The number of samples in the view.
    pub fn sample_count(&self) -> u64 {
        self.count_samples(|_| true)
    }

    /// Whether [`total`](Self::total), and each function's `self_cost` and `own`,
    /// were counted and not sampled.
    pub fn is_exact(&self) -> bool {
        self.has_counts() || self.profile.event().samples_everything()
    }

    /// Whether the view has an exact count for each instruction.
    pub(crate) fn has_counts(&self) -> bool {
        self.profile.counted.is_some()
            || matches!(self.profile.counts, Some(Ok(_))) && self.selection != Selection::Focus
    }

    /// Whether the weights of stacks, and so each function's `total`, were counted and not sampled.
    pub fn has_exact_stacks(&self) -> bool {
        self.profile.counted.is_some() || self.profile.event().samples_everything()
    }

    pub(crate) fn has_entries(&self) -> bool {
        self.has_counts() && self.profile.event().kind == EventKind::Instructions
    }

    /// The view's cost, in the profile's unit.
    pub fn total(&self) -> u64 {
        match self.profile.counted {
            Some(_) => self.weight_of_stacks(),
            None => self.leaves().map(|(_, weight)| weight).fold(0, u64::saturating_add),
        }
    }

    /// The cost that [`Options::ignore`](crate::Options::ignore) left out of
    /// [`total`](Self::total). It is exact if the total is. It is zero for the focus, which is
    /// selected from what remains.
    pub fn ignored(&self) -> u64 {
        let by_phase = match (&self.profile.counted, &self.profile.counts) {
            _ if self.selection == Selection::Focus => return 0,
            (Some(counted), _) => counted.ignored,
            (_, Some(Ok(counts))) => counts.ignored,
            _ => self.profile.ignored_weights,
        };
        self.selection.phase_indexes().map(|phase| by_phase[phase]).fold(0, u64::saturating_add)
    }

    /// Every function that ran or called one that did, the largest `own` first.
    pub fn functions(&self) -> Vec<FunctionCost> {
        let name = |id| self.profile.sites.label(id).into();
        let named =
            self.costs().iter().map(|(id, it)| FunctionCost { name: name(*id), ..it.clone() });
        named.sorted_by(|a, b| (b.own, b.total, &a.name).cmp(&(a.own, a.total, &b.name))).collect()
    }

    /// The figures of [`functions`](Self::functions) by function id, unsorted and without names.
    pub(crate) fn costs(&self) -> &'a [(FunctionId, FunctionCost)] {
        self.sums.costs.get_or_init(|| self.add_up_costs())
    }

    fn add_up_costs(&self) -> Vec<(FunctionId, FunctionCost)> {
        let profile = self.profile;
        let mut costs = vec![FunctionCost::default(); profile.sites.functions().len()];
        let mut lines = vec![BTreeMap::<_, u64>::new(); costs.len()];
        let functions_at = |row| {
            profile.sites.get(profile.tree.table.frame(row)).frames.iter().map(|it| it.function)
        };
        for (function, total) in profile.tree.totals_by(self.totals(), functions_at) {
            costs[function as usize].total = total;
        }
        for (function, waiting) in self.waiting_by_function() {
            costs[function as usize].waiting = waiting;
        }
        let whole = self.total();
        for (site, weight) in self.leaves() {
            let (outermost, innermost) = (site.frames[0], site.frames[site.frames.len() - 1]);
            costs[innermost.function as usize].self_cost += weight;
            let cost = &mut costs[outermost.function as usize];
            cost.own += weight;
            cost.entries = self.has_entries().then_some(0);

            if let Some(source) = outermost.source {
                *lines[outermost.function as usize].entry(source).or_default() += weight;
            }
        }

        for count in self.counts().into_iter().flatten() {
            let site = profile.sites.get(count.site);
            if site.is_entry {
                let entries = &mut costs[site.frames[0].function as usize].entries;
                *entries = entries.zip(count.entries).map(|(sum, more)| sum + more);
            }
        }
        for (cost, lines) in costs.iter_mut().zip(lines) {
            let lines =
                lines.into_iter().map(|((file, line), weight)| (weight, profile.file(file), line));
            let hottest = lines.max_by_key(|&(weight, file, line)| (weight, Reverse((file, line))));
            cost.hottest_line = hottest.map(|(_, file, line)| format!("{file}:{line}"));
            // A sampled total can be below the exact counts that it includes, or above their sum.
            if profile.counted.is_none() {
                cost.total = cost.total.max(cost.own).max(cost.self_cost).min(whole);
            }
        }
        (0..).zip(costs).filter(|(_, cost)| cost.total > 0).collect()
    }

    /// The sum of the stacks. It differs from [`total`](Self::total) only where stacks are sampled and
    /// instructions are counted.
    pub(crate) fn weight_of_stacks(&self) -> u64 {
        *self
            .sums
            .weight
            .get_or_init(|| self.weights().map(|(_, weight)| weight).fold(0, u64::saturating_add))
    }

    pub(crate) fn includes(&self, key: TreeKey) -> bool {
        self.focused.map_or(self.selection.includes(key.phase), |focused| focused[key.row()])
    }

    /// The view's stacks in the profile's tree, with their weights.
    pub(crate) fn weights(&self) -> impl Iterator<Item = (TreeKey, u64)> {
        self.profile.tree.weights.iter().copied().filter(|&(key, _)| self.includes(key))
    }

    /// For each row of the profile's tree, the weight of the view's stacks that pass through it.
    pub(crate) fn totals(&self) -> &[u64] {
        self.sums.totals.get_or_init(|| {
            self.profile.tree.table.totals(self.weights().map(|(key, it)| (key.row(), it)))
        })
    }

    pub(crate) fn count_samples(&self, is_counted: impl Fn(&SampleKey) -> bool) -> u64 {
        let counted = self.samples.iter().filter(|(key, _)| is_counted(key));
        counted.map(|(_, amount)| amount.samples).sum()
    }

    /// The samples in time order, each with its task. A [`Tick`] may be several merged samples.
    pub(crate) fn ticks(&self) -> impl DoubleEndedIterator<Item = (Tick<SampleKey>, Option<u32>)> {
        let is_shown = |key: SampleKey| match self.selection {
            Selection::Focus => self.samples.binary_search_by_key(&key, |&(key, _)| key).is_ok(),
            selection => selection.includes(key.phase),
        };
        let with_key = |&Tick { micros, line, key: (key, task), amount }: &Tick<(u32, _)>| {
            (Tick { micros, line, key: self.profile.samples[key as usize].0, amount }, task)
        };
        self.profile.timeline.ticks.iter().map(with_key).filter(move |(tick, _)| is_shown(tick.key))
    }

    /// The host time from the first sample to the last.
    pub(crate) fn span_micros(&self) -> Option<Range<u64>> {
        let (first, last) = (self.ticks().next()?.0, self.ticks().next_back()?.0);
        Some(first.micros..last.micros.saturating_add(self.profile.timeline.step_micros))
    }

    /// The name of the root frame that `--group-by` puts on a sample's stack.
    pub(crate) fn group(&self, key: SampleKey) -> Option<String> {
        let sites = self.profile.sites_of(key.stack).iter().rev().copied();
        self.group_name(key.cpu, key.mode, key.task, sites)
    }

    /// The same for any stack, whose `sites` come leaf first.
    pub(crate) fn group_name(
        &self,
        cpu: Option<u32>,
        mode: Mode,
        task: Option<u32>,
        sites: impl Iterator<Item = SiteId>,
    ) -> Option<String> {
        let profile = self.profile;
        match (profile.options().group_by, cpu, mode) {
            (GroupBy::None, ..) => None,
            (GroupBy::Task, ..) => Some(profile.raw().places.task_label(task)),
            (GroupBy::Module, ..) => Some(profile.module_label(sites)),
            (GroupBy::Cpu, Some(cpu), _) => Some(format!("cpu {cpu}")),
            (GroupBy::Cpu, None, _) => Some("[unknown cpu]".into()),
            (GroupBy::Mode, _, Mode::Unknown) => Some("[unknown mode]".into()),
            (GroupBy::Mode, _, mode) => Some(mode.name().into()),
        }
    }

    /// The exact count of each instruction. Without counted stacks, the focus has none.
    pub(crate) fn counts(&self) -> Option<impl Iterator<Item = &ExactCount>> {
        let counts =
            self.sums.counts.get_or_init(|| match (&self.profile.counted, &self.profile.counts) {
                (Some(counted), _) => {
                    Some(counted.by_instruction(&self.profile.tree, |key| self.includes(key)))
                }
                (_, Some(Ok(counts))) if self.has_counts() => Some(
                    counts
                        .kept
                        .iter()
                        .filter(|it| self.selection.includes(it.phase))
                        .copied()
                        .collect(),
                ),
                _ => None,
            });
        Some(counts.as_ref()?.iter())
    }

    /// The innermost sites with their costs: from the exact counts if there are any, or else the samples.
    pub(crate) fn leaves(&self) -> impl Iterator<Item = (&'a Site, u64)> {
        let profile = self.profile;
        let sampled = self.samples.iter().map(|&(key, it)| (profile.leaf(key.stack), it.weight));
        match self.counts() {
            Some(counts) => Either::Left(counts.map(|it| (profile.sites.get(it.site), it.count))),
            None => Either::Right(sampled),
        }
    }
}
