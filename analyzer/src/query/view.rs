//! A selection of a profile's samples, and the figures that follow from it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use qperf_format::event::EventKind;
use rustc_hash::FxHashMap;

use super::options::GroupBy;
use super::profile::{Profile, SampleKey};
use super::sites::FunctionId;
use crate::model::{ExactCount, Site};
use crate::raw::{Amount, Tick};
use crate::window::Phase;

/// Which samples a view shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Selection {
    /// All of them.
    Whole,
    /// Those of one phase. A run without markers is all boot.
    Phase(Phase),
    /// Those that have a frame matching [`Options::focus`](crate::Options::focus), in any phase.
    Focus,
}

impl Selection {
    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Whole => "run",
            Self::Phase(phase) => phase.name(),
            Self::Focus => "focus",
        }
    }

    pub(crate) fn includes(self, phase: Phase) -> bool {
        !matches!(self, Self::Phase(only) if only != phase)
    }
}

/// What one function cost, in the profile's unit. `docs/numbers.md` defines each figure.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct FunctionCost {
    /// In the chosen style.
    pub name: String,
    /// Where it is the innermost frame.
    #[serde(rename = "self")]
    pub self_cost: u64,
    /// The same, plus the code that was inlined into it.
    pub own: u64,
    /// Wherever it is on the stack, once per sample.
    pub total: u64,
    /// How often it was entered, if an exact run can tell.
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
            Some(focused) => self.frames(key.stack).any(|frame| focused[frame.function as usize]),
            None => selection.includes(key.phase),
        };
        View {
            profile: self,
            selection,
            samples: self.samples.iter().filter(is_shown).copied().collect(),
        }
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
    pub(crate) fn views(&self) -> Vec<View<'_>> {
        let focus = self.options().focus.as_ref().map(|_| Selection::Focus);
        self.phases().into_iter().chain(focus).map(|selection| self.view(selection)).collect()
    }
}

#[derive(Clone, Default)]
struct Costs {
    cost: FunctionCost,
    lines: BTreeMap<(u32, u32), u64>,
}

impl<'a> View<'a> {
    /// How many samples it has.
    pub fn sample_count(&self) -> u64 {
        self.count_samples(|_| true)
    }

    /// Whether [`total`](Self::total), and each function's `self_cost` and `own`,
    /// were counted and not sampled.
    pub fn is_exact(&self) -> bool {
        self.has_counts() || self.profile.event().samples_everything()
    }

    /// Whether it has a count for each instruction.
    pub(crate) fn has_counts(&self) -> bool {
        matches!(self.profile.counts, Some(Ok(_))) && self.selection != Selection::Focus
    }

    pub(crate) fn has_entries(&self) -> bool {
        self.has_counts() && self.profile.event().kind == EventKind::Instructions
    }

    /// Its cost, in the profile's unit.
    pub fn total(&self) -> u64 {
        self.leaves().map(|(_, weight)| weight).fold(0, u64::saturating_add)
    }

    /// The cost that [`Options::ignore`](crate::Options::ignore) left out of [`total`](Self::total).
    /// It is exact if that is. The focus is taken from what remains, and so has none.
    pub fn ignored(&self) -> u64 {
        let by_phase = match &self.profile.counts {
            _ if self.selection == Selection::Focus => return 0,
            Some(Ok(counts)) => counts.ignored,
            _ => self.profile.ignored_weights,
        };
        let phases = Phase::ALL.into_iter().filter(|&phase| self.selection.includes(phase));
        phases.map(|phase| by_phase[phase as usize]).fold(0, u64::saturating_add)
    }

    /// Every function that ran or called one that did, the largest `own` first.
    pub fn functions(&self) -> Vec<FunctionCost> {
        let sites = &self.profile.sites;
        let mut functions: Vec<_> = (self.costs().into_iter())
            .map(|(id, cost)| FunctionCost { name: sites.label(id).into(), ..cost })
            .collect();
        functions.sort_by(|a, b| (b.own, b.total, &a.name).cmp(&(a.own, a.total, &b.name)));
        functions
    }

    /// The same figures by function id, unsorted and without names.
    pub(crate) fn costs(&self) -> Vec<(FunctionId, FunctionCost)> {
        let profile = self.profile;
        let mut costs = vec![Costs::default(); profile.sites.function_count()];
        let mut counted_for = vec![usize::MAX; costs.len()];
        for (index, &(key, amount)) in self.samples.iter().enumerate() {
            for function in profile.frames(key.stack).map(|frame| frame.function as usize) {
                if std::mem::replace(&mut counted_for[function], index) != index {
                    costs[function].cost.total += amount.weight;
                }
            }
        }
        for (site, weight) in self.leaves() {
            let (outermost, innermost) = (site.frames[0], site.frames[site.frames.len() - 1]);
            costs[innermost.function as usize].cost.self_cost += weight;
            let Costs { cost, lines } = &mut costs[outermost.function as usize];
            cost.own += weight;
            cost.entries = self.has_entries().then_some(0);

            if let Some(source) = outermost.source {
                *lines.entry(source).or_default() += weight;
            }
        }

        for count in self.counts().into_iter().flatten() {
            let site = profile.sites.get(count.site);
            if site.is_entry {
                let entries = &mut costs[site.frames[0].function as usize].cost.entries;
                *entries = entries.zip(count.entries).map(|(sum, more)| sum + more);
            }
        }
        let finish = |Costs { mut cost, lines }| {
            let lines =
                lines.into_iter().map(|((file, line), weight)| (weight, profile.file(file), line));
            let hottest = lines.max_by_key(|&(weight, file, line)| (weight, Reverse((file, line))));
            cost.hottest_line = hottest.map(|(_, file, line)| format!("{file}:{line}"));
            // Sampling can miss what was counted.
            cost.total = cost.total.max(cost.own).max(cost.self_cost);
            cost
        };
        (0..).zip(costs.into_iter().map(finish)).filter(|(_, cost)| cost.total > 0).collect()
    }

    /// The sum of its folded stacks.
    pub(crate) fn sampled_weight(&self) -> u64 {
        self.samples.iter().map(|(_, amount)| amount.weight).fold(0, u64::saturating_add)
    }

    pub(crate) fn count_samples(&self, is_counted: impl Fn(&SampleKey) -> bool) -> u64 {
        self.samples
            .iter()
            .filter(|(key, _)| is_counted(key))
            .map(|(_, amount)| amount.samples)
            .sum()
    }

    /// The distinct stacks of functions, root first, with their group and weight.
    pub(crate) fn function_stacks(&self) -> FxHashMap<(Option<String>, Vec<FunctionId>), u64> {
        let mut stacks = FxHashMap::default();
        for &(key, amount) in &self.samples {
            let functions = self.profile.frames(key.stack).map(|frame| frame.function).collect();
            *stacks.entry((self.group(key), functions)).or_default() += amount.weight;
        }
        stacks
    }

    /// Its samples in time order, each with its weight.
    pub(crate) fn ticks(&self) -> impl DoubleEndedIterator<Item = (Tick<SampleKey>, u64)> {
        self.ticks_with_tasks().map(|(tick, _)| (tick, tick.amount.weight))
    }

    pub(crate) fn ticks_with_tasks(
        &self,
    ) -> impl DoubleEndedIterator<Item = (Tick<SampleKey>, Option<u32>)> {
        let is_shown = |(tick, _): &(Tick<SampleKey>, _)| match self.selection {
            Selection::Focus => {
                self.samples.binary_search_by_key(&tick.key, |&(key, _)| key).is_ok()
            }
            selection => selection.includes(tick.key.phase),
        };
        let with_key = |&Tick { micros, line, key: (key, task), amount }: &Tick<(u32, _)>| {
            (Tick { micros, line, key: self.profile.samples[key as usize].0, amount }, task)
        };
        self.profile.timeline.ticks.iter().map(with_key).filter(is_shown)
    }

    /// The host time from its first sample to its last.
    pub(crate) fn span_micros(&self) -> Option<Range<u64>> {
        let (first, last) = (self.ticks().next()?.0, self.ticks().next_back()?.0);
        Some(first.micros..last.micros.saturating_add(self.profile.timeline.step_micros))
    }

    /// The name of the root frame that `--group-by` puts on a sample's stack.
    pub(crate) fn group(&self, key: SampleKey) -> Option<String> {
        match (self.profile.options().group_by, key.cpu, key.mode) {
            (GroupBy::None, ..) => None,
            (GroupBy::Task, ..) => {
                Some(key.task.map_or("[unknown task]".into(), |task| self.profile.task_label(task)))
            }
            (GroupBy::Module, ..) => Some(self.profile.module_label(key.stack)),
            (GroupBy::Cpu, Some(cpu), _) => Some(format!("cpu {cpu}")),
            (GroupBy::Cpu, None, _) => Some("[unknown cpu]".into()),
            (GroupBy::Mode, _, qperf_format::arch::Mode::Unknown) => Some("[unknown mode]".into()),
            (GroupBy::Mode, _, mode) => Some(mode.name().into()),
        }
    }

    pub(crate) fn counts(&self) -> Option<impl Iterator<Item = &'a ExactCount>> {
        let counts = self.profile.counts.as_ref()?.as_ref().ok().filter(|_| self.has_counts())?;
        Some(counts.kept.iter().filter(|count| self.selection.includes(count.phase)))
    }

    /// The sites at which the cost arose, each with its cost: counted if it was, and otherwise sampled.
    pub(crate) fn leaves(&self) -> Box<dyn Iterator<Item = (&'a Site, u64)> + '_> {
        let profile = self.profile;
        match self.counts() {
            Some(counts) => {
                Box::new(counts.map(|count| (profile.sites.get(count.site), count.count)))
            }
            None => Box::new(
                self.samples.iter().map(|&(key, amount)| (profile.leaf(key.stack), amount.weight)),
            ),
        }
    }
}
