//! Builds a [`Profile`]: the samples of one event, filtered, renamed and transformed as the options say.

use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use qperf_binary::Size;
use qperf_format::arch::Mode;
use qperf_format::event::{Event, EventKind};
use qperf_format::recording::WalkEnd;
use qperf_format::settings::Settings;

use super::benchmark_cost::BenchmarkCost;
use super::call_tree::{CallTree, TreeKey};
use super::counted::{self, Counted};
use super::digests::Digests;
use super::function_tree::FunctionTree;
use super::options::{GroupBy, Options};
use super::sites::{FunctionId, SiteCopier, Sites};
use super::sums::Sums;
use super::transform::Transform;
use super::waiting::Waiting;
use crate::model::{ExactCounts, Frame, IgnoreOutcome, Image, Model, Naming, Site, SiteId};
use crate::raw::{
    Amount, Context, EventSamples, RawProfile, SampleStats, Spans, TRAP, Timeline, UnusableCounts,
    merge_equal,
};
use crate::support::{ROOT, StackTable, Table, insert, printable};
use crate::window::{Phase, Window};

pub type StackId = u32;

#[derive(Clone)]
pub struct Query {
    /// An index into the recording's events.
    pub event: usize,
    /// An index into the suite's benchmarks, for a profile that holds only that one.
    pub benchmark: Option<usize>,
    pub options: Options,
}

#[derive(PartialEq, Eq, Hash)]
pub struct Stack {
    /// Each [`Site`], root first. A pseudo-frame such as `[truncated]` leads if unwinding ended early.
    pub sites: Box<[SiteId]>,
    pub end: WalkEnd,
}

/// Samples with the same key are added up.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SampleKey {
    pub phase: Phase,
    pub cpu: Option<u32>,
    pub mode: Mode,
    /// An index into the recording's tasks, when samples are grouped by them.
    pub task: Option<u32>,
    pub stack: StackId,
}

/// One event of a recording, with its addresses named. Its size grows with the distinct stacks, not
/// with the samples.
pub struct Profile {
    pub(crate) model: Arc<Model>,
    pub(crate) query: Query,
    pub(crate) sites: Sites,
    pub(crate) stacks: Vec<Stack>,
    /// The samples, sorted by key.
    pub(crate) samples: Vec<(SampleKey, Amount)>,
    /// For each phase, the weight of the samples that `--ignore` left out.
    pub(crate) ignored_weights: [u64; 3],
    /// The samples in time order. Each key is an index into `samples`, and the task, which is
    /// present here even if samples are not grouped by task.
    pub(crate) timeline: Timeline<(u32, Option<u32>)>,
    /// Statistics of each phase's samples.
    pub(crate) stats: [SampleStats; 3],
    /// `None` if the event was recorded without exact counts.
    pub(crate) counts: Option<Result<ExactCounts, UnusableCounts>>,
    /// The counted stacks if there are any, with their details, and otherwise the sampled ones.
    pub(crate) tree: CallTree,
    pub(crate) counted: Option<Counted>,
    pub(crate) warnings: Vec<String>,
    /// These are worked out on first use. `sums` is indexed by selection.
    pub(super) sums: [Sums; 5],
    pub(super) function_tree: OnceLock<FunctionTree>,
    digests: OnceLock<Digests>,
    pub(super) detailed_benchmarks: OnceLock<Vec<Profile>>,
    pub(super) benchmark_costs: OnceLock<Vec<BenchmarkCost>>,
}

impl Query {
    /// Builds the profile. The caller adds the warnings, which can be worked out only from the profile.
    pub fn answer(self, model: Arc<Model>) -> Profile {
        let (raw, options) = (&model.raw, &self.options);
        let tally = raw.tally(self.event, self.benchmark);
        let mut stats: [SampleStats; 3] = Default::default();
        let chosen = tally.contexts.iter().map(|(context, own_stats)| {
            let task = context.task.map(|task| &raw.places.tasks[task as usize]);
            options.includes(context.cpu, task).then(|| {
                stats[context.phase as usize].merge(own_stats);
                *context
            })
        });
        let chosen: Vec<_> = chosen.collect();

        let mut copier = SiteCopier::new(&model, options);
        let mut stacks = Table::default();
        let (mut ignored_weights, mut trap) = ([0_u64; 3], None);
        let keys = tally.samples.iter().map(|(&(context, stack), amount)| {
            let Context { phase, cpu, mode, task } = chosen[context as usize]?;
            let (root, depth) = match model.outcomes[stack as usize] {
                IgnoreOutcome::Kept => (None, 0),
                IgnoreOutcome::KeptFrom(depth) => {
                    (Some(*trap.get_or_insert_with(|| copier.sites.add_labelled(TRAP))), depth)
                }
                IgnoreOutcome::Ignored => {
                    let ignored = &mut ignored_weights[phase as usize];
                    *ignored = ignored.saturating_add(amount.weight);
                    return None;
                }
            };
            let stack = &raw.places.stacks[stack as usize];
            let sites =
                stack.places[depth..].iter().map(|&it| copier.copy(model.names.site_of(it)));
            let sites = root.into_iter().chain(sites).collect();
            let stack = insert(&mut stacks, Stack { sites, end: stack.end });
            let task = if options.group_by == GroupBy::Task { task } else { None };
            Some(SampleKey { phase, cpu, mode, task, stack })
        });
        let keys: Vec<_> = keys.collect();
        let samples = keys.iter().zip(tally.samples.values());
        let mut samples = samples.filter_map(|(&key, &amount)| Some((key?, amount))).collect();
        merge_equal(&mut samples, |&(key, _)| key, |(_, amount)| amount);
        let position = |key| samples.partition_point(|&(other, _)| other < key) as u32;
        let positions: Vec<_> = keys.into_iter().map(|key| key.map(position)).collect();
        let tasks = Vec::from_iter(tally.samples.keys().map(|it| chosen[it.0 as usize]?.task));
        let timeline =
            tally.timeline.rekeyed(|at| Some((positions[at as usize]?, tasks[at as usize])));

        let by_path = tally.counts.as_ref().and_then(|counts| counts.by_path.as_ref());
        let can_filter = by_path.is_some_and(|it| counted::can_select(raw, it, options))
            && options.start_sec.or(options.stop_sec).is_none();
        let mut counts = match model.counts.get(&(self.event, self.benchmark)) {
            Some(_) if options.leaves_samples_out() && !can_filter => {
                Some(Err(UnusableCounts::Filtered))
            }
            counts => counts.cloned(),
        };
        let by_path = by_path.filter(|_| matches!(counts, Some(Ok(_))));
        let finds_waiting = raw.header.settings.events[self.event].kind == EventKind::Instructions
            && !model.paths.has_merged;
        let mut counted = by_path.map(|counts| {
            let waiting = finds_waiting.then(|| Waiting::new(&model, counts));
            counted::tree(&model, counts, waiting.as_ref(), options, &mut copier)
        });
        let usable =
            if let Some(Ok(counts)) = &mut counts { &mut counts.kept[..] } else { &mut [] };
        usable.iter_mut().for_each(|count| count.site = copier.copy(count.site));
        // Merged paths would make functions' totals too low, so only the counts of instructions are kept.
        if let Some((tree, merged)) = counted.take_if(|_| model.paths.has_merged) {
            let kept = merged.by_instruction(&tree, |_| true);
            counts = Some(Ok(ExactCounts { kept, ignored: merged.ignored }));
        }
        let usable =
            if let Some(Ok(counts)) = &mut counts { &mut counts.kept[..] } else { &mut [] };
        let (mut sites, mut stacks) = (copier.sites, Vec::from_iter(stacks));
        if let Some(transform) = &mut Transform::new(&mut sites, options) {
            stacks.iter_mut().for_each(|stack| stack.sites = transform.stack(&stack.sites));
            // A count by instruction has no callers, so it is a stack of one site.
            usable.iter_mut().for_each(|count| count.site = transform.stack(&[count.site])[0]);
            counted.iter_mut().for_each(|(tree, counted)| counted.transform(tree, transform));
        }
        let (tree, counted) = counted.unzip();
        let tree = tree.unwrap_or_else(|| sampled_tree(&stacks, &samples));
        Profile {
            model,
            query: self,
            sites,
            stacks,
            samples,
            ignored_weights,
            timeline,
            stats,
            counts,
            tree,
            counted,
            warnings: Vec::new(),
            sums: Default::default(),
            function_tree: OnceLock::new(),
            digests: OnceLock::new(),
            detailed_benchmarks: OnceLock::new(),
            benchmark_costs: OnceLock::new(),
        }
    }
}

fn sampled_tree(stacks: &[Stack], samples: &[(SampleKey, Amount)]) -> CallTree {
    let mut table = StackTable::default();
    let rows =
        stacks.iter().map(|it| table.add(ROOT, it.sites.iter().copied()) as u32).collect_vec();
    let weight = |&(SampleKey { phase, cpu, mode, task, stack }, amount): &(_, Amount)| {
        (TreeKey { phase, cpu, mode, task, row: rows[stack as usize] }, amount.weight)
    };
    CallTree::new(table, samples.iter().map(weight).collect())
}

impl Profile {
    /// What makes this profile less complete or less sure than it looks, each as a sentence.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// What the weights count, in the plural.
    pub fn unit(&self) -> &'static str {
        self.event().unit
    }

    /// The name of the event, such as `instructions` or `call:kmalloc by arg0`.
    pub fn event_name(&self) -> &str {
        &self.event().name
    }

    /// The names of all the recording's events, in the order in which they were asked for.
    pub fn event_names(&self) -> Vec<&str> {
        self.settings().events.iter().map(|event| event.name.as_str()).collect()
    }

    /// The functions whose cost is left out, as [`Options::ignore`] names them.
    pub fn ignored_names(&self) -> &[String] {
        &self.options().ignore
    }

    #[doc(hidden)]
    pub fn window(&self) -> &Window {
        &self.raw().window
    }

    /// The content of `source-lines.json`, if any source text is available.
    #[doc(hidden)]
    pub fn source_lines(&self) -> Option<String> {
        self.model.quotes().to_json()
    }

    pub(crate) fn digests(&self) -> &Digests {
        self.digests.get_or_init(|| Digests::new(&self.sites, &self.model.images))
    }

    pub(crate) fn raw(&self) -> &RawProfile {
        &self.model.raw
    }

    pub(crate) fn tally(&self) -> &EventSamples {
        self.raw().tally(self.query.event, self.query.benchmark)
    }

    /// What the run timed. That is not divided among benchmarks.
    pub(crate) fn spans(&self) -> Option<&Spans> {
        self.raw().spans.as_ref().filter(|_| self.query.benchmark.is_none())
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.raw().header.settings
    }

    pub(crate) fn event(&self) -> &Event {
        &self.settings().events[self.query.event]
    }

    pub(crate) fn options(&self) -> &Options {
        &self.query.options
    }

    /// Describes the cache model's settings, if the event comes from that model.
    pub(crate) fn cache_model(&self) -> Option<String> {
        let kind = self.event().kind;
        let model = if kind.is_modelled() { self.settings().cache.as_ref()? } else { return None };
        let levels = model.levels.iter().join(" ");
        let formula = (kind == EventKind::Cycles).then(|| format!("cycles = {}", model.formula()));
        let start = model.starts_cold.then(|| "it starts cold".to_owned());
        Some([levels].into_iter().chain(formula).chain(start).join("; "))
    }

    /// Under `--only`, says why some or all of the wanted phase is missing.
    pub(super) fn gap_in_phase(&self) -> Option<String> {
        let phase = self.settings().only?;
        let name = phase.name();
        if phase != Phase::Boot && !self.has_phase(phase) {
            return Some(format!(
                "--only {name} recorded nothing, as no marker, function or hook began that phase"
            ));
        }
        self.raw().has_gap.then(|| {
            format!(
                "--only {name} missed a part of that phase, because console output came late or the \
                 run was recorded with other boundaries; set the boundaries with --start-at and --stop-at, or record without --only"
            )
        })
    }

    pub(crate) fn has_phase(&self, phase: Phase) -> bool {
        let window = self.window();
        match phase {
            Phase::Boot => window.start.is_some() || !window.has_workload(),
            Phase::Workload => window.has_workload(),
            Phase::Post => window.stop.is_some(),
        }
    }

    /// The names of the files that were profiled.
    pub(crate) fn title(&self) -> String {
        let named = self.model.images.iter().filter(|image| image.is_named);
        let names: Vec<_> = named.map(|image| image.name.as_str()).collect();
        if names.is_empty() { "a guest".into() } else { printable(&names.join(", ")).into() }
    }

    /// The files that have a size, those that the user named first.
    pub(crate) fn sized_images(&self) -> impl Iterator<Item = (&Image, Size)> {
        let sized = self.model.images.iter().filter_map(|image| Some((image, image.size?)));
        sized.sorted_by_key(|(image, _)| (!image.is_named).then_some(&image.name))
    }

    /// How reports show a function of the model.
    pub(super) fn name_of(&self, function: u32) -> String {
        let options = self.options();
        let name = self.model.names.functions[function as usize].text(!options.no_demangle);
        options
            .symbol_style
            .apply(&printable(&options.replace.iter().fold(name, |name, rule| rule.apply(name))))
    }

    /// For each console line, the host time of the first sample after it.
    pub(crate) fn line_micros(&self) -> Vec<u64> {
        let mut times = Vec::new();
        for tick in &self.timeline.ticks {
            times.resize(times.len().max(tick.line as usize + 1), tick.micros);
        }
        times.resize(self.raw().console.0.len(), self.timeline.end_micros());
        times
    }

    pub(crate) fn sites_of(&self, stack: StackId) -> &[SiteId] {
        &self.stacks[stack as usize].sites
    }

    /// The stack's frames, root first.
    pub(crate) fn frames(&self, stack: StackId) -> impl DoubleEndedIterator<Item = &Frame> {
        self.sites.frames(self.sites_of(stack))
    }

    pub(crate) fn functions(&self, stack: StackId) -> impl Iterator<Item = FunctionId> {
        self.frames(stack).map(|frame| frame.function)
    }

    pub(crate) fn leaf(&self, stack: StackId) -> &Site {
        self.sites.get(*self.sites_of(stack).last().expect("a sample has a leaf"))
    }

    /// The source file that a frame names by its index.
    pub(crate) fn file(&self, index: u32) -> &str {
        &self.model.names.files[index as usize]
    }

    /// The first of a stack's sites, from the leaf on, that is code and no mere label.
    pub(super) fn last_located(&self, mut sites: impl Iterator<Item = SiteId>) -> Option<SiteId> {
        let is_code = |site: &Site| site.code.is_some() || site.naming == Naming::NoElf;
        sites.find(|&site| is_code(self.sites.get(site)))
    }

    /// The name of the file in which a stack ends, given its sites from the leaf on.
    pub(crate) fn module_label(&self, sites: impl Iterator<Item = SiteId>) -> String {
        let leaf = self.last_located(sites).and_then(|site| self.sites.get(site).code);
        leaf.map_or("[no file]".into(), |(module, _)| {
            printable(&self.model.images[module as usize].name).replace(';', ":")
        })
    }
}
