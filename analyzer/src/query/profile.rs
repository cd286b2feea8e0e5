//! The answer to a query: one event's samples, with names and stacks as the options want them.

use std::sync::Arc;

use indexmap::IndexSet;
use qperf_format::arch::Mode;
use qperf_format::event::{Event, EventKind};
use qperf_format::recording::{Task, WalkEnd};
use qperf_format::settings::Settings;
use rustc_hash::FxBuildHasher;

use super::options::{GroupBy, Options};
use super::sites::{SiteCopier, Sites};
use super::transform;
use crate::model::{ExactCount, ExactCounts, Fate, Frame, Model, Naming, Site, SiteId};
use crate::raw::{Amount, Context, Facts, RawProfile, TRAP, Timeline, UnusableCounts, merge_equal};
use crate::support::{number_or_address, printable};
use crate::window::{Phase, Window};

pub type StackId = u32;

#[derive(Clone)]
pub struct Query {
    /// An index into the recording's events.
    pub event: usize,
    pub options: Options,
}

#[derive(PartialEq, Eq, Hash)]
pub struct Stack {
    /// Root first, starting with a bracketed site if the walk ended early.
    pub sites: Box<[SiteId]>,
    pub end: WalkEnd,
}

/// All that a profile's samples are told apart by.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SampleKey {
    pub phase: Phase,
    pub cpu: Option<u32>,
    pub mode: Mode,
    /// An index into the recording's tasks, when samples are grouped by them.
    pub task: Option<u32>,
    pub stack: StackId,
}

/// One event of a recording, with its addresses named. Its size follows the distinct stacks, not
/// the samples.
pub struct Profile {
    pub(crate) model: Arc<Model>,
    pub(crate) query: Query,
    pub(crate) sites: Sites,
    pub(crate) stacks: Vec<Stack>,
    /// Sorted by key.
    pub(crate) samples: Vec<(SampleKey, Amount)>,
    /// For each phase, the weight of the samples that `--ignore` left out.
    pub(crate) ignored_weights: [u64; 3],
    /// Its keys are an index into `samples`, and the task, however samples are grouped.
    pub(crate) timeline: Timeline<(u32, Option<u32>)>,
    /// One for each phase.
    pub(crate) facts: [Facts; 3],
    /// `None` if the event was recorded without exact counts.
    pub(crate) counts: Option<Result<ExactCounts, UnusableCounts>>,
    pub(crate) warnings: Vec<String>,
}

impl Query {
    /// The profile has no warnings yet, as those are about its views.
    pub fn answer(self, model: Arc<Model>) -> Profile {
        let (raw, options) = (&model.raw, &self.options);
        let tally = &raw.tallies[self.event];
        let mut facts: [Facts; 3] = Default::default();
        let chosen = tally.contexts.iter().map(|(context, own_facts)| {
            let task = context.task.map(|task| &raw.places.tasks[task as usize]);
            options.includes(context.cpu, task).then(|| {
                facts[context.phase as usize].merge(own_facts);
                *context
            })
        });
        let chosen: Vec<_> = chosen.collect();

        let mut copier = SiteCopier::new(&model, options);
        let mut stacks = IndexSet::<_, FxBuildHasher>::default();
        let (mut ignored_weights, mut trap) = ([0_u64; 3], None);
        let keys = tally.samples.iter().map(|(&(context, stack), amount)| {
            let Context { phase, cpu, mode, task } = chosen[context as usize]?;
            let (root, depth) = match model.fates[stack as usize] {
                Fate::Kept => (None, 0),
                Fate::KeptFrom(depth) => {
                    (Some(*trap.get_or_insert_with(|| copier.sites.add_labelled(TRAP))), depth)
                }
                Fate::Ignored => {
                    let ignored = &mut ignored_weights[phase as usize];
                    *ignored = ignored.saturating_add(amount.weight);
                    return None;
                }
            };
            let stack = &raw.places.stacks[stack as usize];
            let sites =
                stack.places[depth..].iter().map(|&it| copier.copy(model.names.site_of(it)));
            let sites = root.into_iter().chain(sites).collect();
            let stack = stacks.insert_full(Stack { sites, end: stack.end }).0;
            let task = task.filter(|_| options.group_by == GroupBy::Task);
            Some(SampleKey { phase, cpu, mode, task, stack: stack as StackId })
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

        let mut counts = model.counts[self.event].as_ref().map(|counts| match counts {
            _ if options.leaves_samples_out() => Err(UnusableCounts::Filtered),
            Err(reason) => Err(*reason),
            Ok(ExactCounts { kept, ignored }) => {
                let kept = kept.iter().map(|&it| ExactCount { site: copier.copy(it.site), ..it });
                Ok(ExactCounts { kept: kept.collect(), ignored: *ignored })
            }
        });
        let (mut sites, mut stacks) = (copier.sites, Vec::from_iter(stacks));
        let usable = counts.as_mut().and_then(|counts| Some(&mut counts.as_mut().ok()?.kept[..]));
        let paths = stacks.iter_mut().map(|stack| &mut stack.sites);
        transform::apply(&mut sites, paths, usable.unwrap_or_default(), options);
        let warnings = Vec::new();
        Profile {
            model,
            query: self,
            sites,
            stacks,
            samples,
            ignored_weights,
            timeline,
            facts,
            counts,
            warnings,
        }
    }
}

impl Profile {
    /// What makes this profile less complete or less sure than it looks, each as a sentence.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// What its weights count, in the plural.
    pub fn unit(&self) -> &'static str {
        self.event().unit
    }

    /// The name of its event, such as `instructions` or `call:kmalloc by arg0`.
    pub fn event_name(&self) -> &str {
        &self.event().name
    }

    /// The names of all the events in its recording, in the order in which they were asked for.
    pub fn event_names(&self) -> Vec<&str> {
        self.settings().events.iter().map(|event| event.name.as_str()).collect()
    }

    /// The functions whose cost it leaves out, as [`Options::ignore`] names them.
    pub fn ignored_names(&self) -> &[String] {
        &self.options().ignore
    }

    #[doc(hidden)]
    pub fn window(&self) -> &Window {
        &self.raw().window
    }

    /// What a run keeps of its source files, if any is at hand.
    #[doc(hidden)]
    pub fn source_lines(&self) -> Option<String> {
        self.model.quotes().to_json()
    }

    pub(crate) fn raw(&self) -> &RawProfile {
        &self.model.raw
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

    /// For an event that comes from the cache model, all that its figures depend on.
    pub(crate) fn cache_model(&self) -> Option<String> {
        let kind = self.event().kind;
        let model = self.settings().cache.as_ref().filter(|_| kind.is_modelled())?;
        let levels = model.levels.map(|level| level.to_string()).join(" ");
        let formula = (kind == EventKind::Cycles).then(|| format!("cycles = {}", model.formula()));
        let start = model.starts_cold.then(|| "it starts cold".to_owned());
        Some(Vec::from_iter([levels].into_iter().chain(formula).chain(start)).join("; "))
    }

    /// In a run of one phase, why some or all of that is missing.
    #[doc(hidden)]
    pub fn gap(&self) -> Option<String> {
        let (phase, window) = (self.settings().only?, self.window());
        let (name, is_missing) = match phase {
            Phase::Boot => ("boot", false),
            Phase::Workload => ("workload", !window.has_workload()),
            Phase::Post => ("post", window.stop.is_none()),
        };
        if is_missing {
            return Some(format!(
                "--only {name} recorded nothing, as no marker, function or hook began that phase"
            ));
        }
        self.raw().has_gap.then(|| {
            format!(
                "--only {name} missed a part of that phase, as its console lags or its cuts are not \
                 the ones that were watched for; cut it with --start-at and --stop-at, or record without --only"
            )
        })
    }

    /// The names of the files that were profiled.
    pub(crate) fn title(&self) -> String {
        let named = self.model.images.iter().filter(|image| image.is_named);
        let names: Vec<_> = named.map(|image| image.name.as_str()).collect();
        if names.is_empty() { "a guest".into() } else { printable(&names.join(", ")).into() }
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

    /// The stack's frames, root first.
    pub(crate) fn frames(&self, stack: StackId) -> impl DoubleEndedIterator<Item = &Frame> {
        self.stacks[stack as usize].sites.iter().flat_map(|&site| &self.sites.get(site).frames)
    }

    pub(crate) fn leaf(&self, stack: StackId) -> &Site {
        self.sites.get(*self.stacks[stack as usize].sites.last().expect("a sample has a leaf"))
    }

    /// The source file that a frame names by its index.
    pub(crate) fn file(&self, index: u32) -> &str {
        &self.model.names.files[index as usize]
    }

    /// The name of the root frame for a task.
    pub(crate) fn task_label(&self, index: u32) -> String {
        let label = match &self.raw().places.tasks[index as usize] {
            Task::Stated { id, name } => format!("task {id} {name}"),
            Task::Observed { id: Some(id), name, .. } => {
                format!("task {} {name}", number_or_address(*id))
            }
            Task::Observed { id: None, name, .. } => format!("task {name}"),
            Task::AddressSpace(root) => format!("address space {root:#x}"),
            Task::Nobody => "[no task]".into(),
        };
        printable(label.trim_end()).replace(';', ":")
    }

    /// The name of the root frame for the file in which a stack ends.
    pub(crate) fn module_label(&self, stack: StackId) -> String {
        self.module_of(&self.stacks[stack as usize].sites)
    }

    pub(crate) fn module_of(&self, sites: &[SiteId]) -> String {
        let mut sites = sites.iter().map(|&site| self.sites.get(site));
        let leaf = sites.rfind(|site| site.code.is_some() || site.naming == Naming::NoElf);
        leaf.and_then(|site| site.code).map_or("[no file]".into(), |(module, _)| {
            printable(&self.model.images[module as usize].name).replace(';', ":")
        })
    }
}
