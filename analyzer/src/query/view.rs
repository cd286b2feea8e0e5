//! A [`View`] is the samples of one [`Selection`] of a profile. It computes totals and each
//! function's cost.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use itertools::{Either, Itertools};
use qperf_format::event::EventKind;
use rustc_hash::FxHashMap;

use super::options::GroupBy;
use super::profile::{Profile, SampleKey};
use super::selection::Selection;
use super::sites::FunctionId;
use crate::model::{ExactCount, IgnoreOutcome, Site};
use crate::raw::{Amount, Tick};
use crate::support::{ROOT, Stacks, insert};
use crate::window::Phase;

/// What one function cost, in the profile's unit. `docs/numbers.md` defines each figure.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct FunctionCost {
    /// The name, in the chosen symbol style.
    pub name: String,
    /// The cost where the function is the innermost frame.
    #[serde(rename = "self")]
    pub self_cost: u64,
    /// The cost of the function's own body, with the code that was inlined into the body.
    pub own: u64,
    /// The cost of the samples that have the function anywhere on their stack.
    pub total: u64,
    /// How often the function was entered, if an exact run can tell.
    pub entries: Option<u64>,
    /// The `file:line` with the most of `own`.
    pub hottest_line: Option<String>,
}

/// Some of a profile's samples.
pub struct View<'a> {
    pub(crate) profile: &'a Profile,
    pub(crate) selection: Selection,
    pub(crate) samples: Vec<(SampleKey, Amount)>,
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
        View { profile: self, selection, samples }
    }

    /// The one phase that was recorded, or the workload if there is one, or else the whole run.
    pub fn main_selection(&self) -> Selection {
        if let Some(phase) = self.settings().only {
            Selection::Phase(phase)
        } else if self.window().has_workload() {
            Selection::Phase(Phase::Workload)
        } else {
            Selection::Whole
        }
    }

    /// The selections that add up to the run: its phases, or the whole if it has none.
    pub(crate) fn phases(&self) -> Vec<Selection> {
        if let Some(phase) = self.settings().only {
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
        let (raw, tally) = (self.raw(), &self.raw().samples[self.query.event]);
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
        self.counts().is_some()
    }

    pub(crate) fn has_entries(&self) -> bool {
        self.has_counts() && self.profile.event().kind == EventKind::Instructions
    }

    /// The view's cost, in the profile's unit.
    pub fn total(&self) -> u64 {
        self.leaves().map(|(_, weight)| weight).fold(0, u64::saturating_add)
    }

    /// The cost that [`Options::ignore`](crate::Options::ignore) left out of
    /// [`total`](Self::total). It is exact if the total is. It is zero for the focus, which is
    /// selected from what remains.
    pub fn ignored(&self) -> u64 {
        let by_phase = match &self.profile.counts {
            _ if self.selection == Selection::Focus => return 0,
            Some(Ok(counts)) => counts.ignored,
            _ => self.profile.ignored_weights,
        };
        self.selection.phase_indexes().map(|phase| by_phase[phase]).fold(0, u64::saturating_add)
    }

    /// Every function that ran or called one that did, the largest `own` first.
    pub fn functions(&self) -> Vec<FunctionCost> {
        let name = |id| self.profile.sites.label(id).into();
        let named = self.costs().into_iter().map(|(id, it)| FunctionCost { name: name(id), ..it });
        named.sorted_by(|a, b| (b.own, b.total, &a.name).cmp(&(a.own, a.total, &b.name))).collect()
    }

    /// The figures of [`functions`](Self::functions) by function id, unsorted and without names.
    pub(crate) fn costs(&self) -> Vec<(FunctionId, FunctionCost)> {
        let profile = self.profile;
        let mut costs = vec![FunctionCost::default(); profile.sites.functions().len()];
        let mut lines = vec![BTreeMap::<_, u64>::new(); costs.len()];
        // A sample adds to a function's total only once, even if the function recurses.
        let mut counted_for = vec![usize::MAX; costs.len()];
        for (index, &(key, amount)) in self.samples.iter().enumerate() {
            for function in profile.frames(key.stack).map(|frame| frame.function as usize) {
                if std::mem::replace(&mut counted_for[function], index) != index {
                    costs[function].total += amount.weight;
                }
            }
        }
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
            // The total is sampled, and so can be below the exact counts that it must include.
            cost.total = cost.total.max(cost.own).max(cost.self_cost);
        }
        (0..).zip(costs).filter(|(_, cost)| cost.total > 0).collect()
    }

    /// The total weight of the samples. With exact counts, [`total`](Self::total) differs slightly.
    pub(crate) fn sampled_weight(&self) -> u64 {
        self.samples.iter().map(|(_, amount)| amount.weight).fold(0, u64::saturating_add)
    }

    pub(crate) fn count_samples(&self, is_counted: impl Fn(&SampleKey) -> bool) -> u64 {
        let counted = self.samples.iter().filter(|(key, _)| is_counted(key));
        counted.map(|(_, amount)| amount.samples).sum()
    }

    /// The distinct stacks of functions, root first, with their group and weight.
    pub(crate) fn function_stacks(&self) -> FxHashMap<(Option<String>, Vec<FunctionId>), u64> {
        let mut stacks = FxHashMap::default();
        for &(key, amount) in &self.samples {
            let functions = self.profile.functions(key.stack).collect();
            *stacks.entry((self.group(key), functions)).or_default() += amount.weight;
        }
        stacks
    }

    /// The stacks with their weights, under the root frames of `--group-by`. `spell` gives the name of
    /// a frame from its function's label.
    pub(crate) fn stacks(&self, spell: impl Fn(&str) -> String) -> Stacks {
        let (mut stacks, sites) = (Stacks::default(), &self.profile.sites);
        let names = sites.functions().map(|id| insert(&mut stacks.names, spell(sites.label(id))));
        let names = names.collect_vec();
        for &(key, amount) in &self.samples {
            let group = self.group(key).map(|group| insert(&mut stacks.names, group));
            let frames = self.profile.functions(key.stack).map(|id| names[id as usize]);
            let row = stacks.table.add(ROOT, group.into_iter().chain(frames));
            *stacks.weights.entry(row).or_default() += amount.weight;
        }
        stacks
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
        let profile = self.profile;
        match (profile.options().group_by, key.cpu, key.mode) {
            (GroupBy::None, ..) => None,
            (GroupBy::Task, ..) => Some(profile.raw().places.task_label(key.task)),
            (GroupBy::Module, ..) => Some(profile.module_label(profile.sites_of(key.stack))),
            (GroupBy::Cpu, Some(cpu), _) => Some(format!("cpu {cpu}")),
            (GroupBy::Cpu, None, _) => Some("[unknown cpu]".into()),
            (GroupBy::Mode, _, qperf_format::arch::Mode::Unknown) => Some("[unknown mode]".into()),
            (GroupBy::Mode, _, mode) => Some(mode.name().into()),
        }
    }

    /// The exact counts. The focus has none, because counts have no stacks to match it against.
    pub(crate) fn counts(&self) -> Option<impl Iterator<Item = &'a ExactCount>> {
        let Some(Ok(counts)) = &self.profile.counts else { return None };
        let selected = counts.kept.iter().filter(|count| self.selection.includes(count.phase));
        (self.selection != Selection::Focus).then_some(selected)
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
