//! Makes the [`Measurement`] of one recorded run: its figures, how far they can be off, and its flaws.

use std::collections::{BTreeMap, BTreeSet};

use qperf_format::event::EventKind;
use qperf_format::recording::MarkKind;
use qperf_format::recording::SplitPoint;

use super::callers::callers;
use super::conditions::{Conditions, Flaw, Outcome};
use super::figure::{Key, Series};
use super::lines::{Line, digest};
use super::measurement::{EventFigures, Measurement, Method, Origin, PhaseFigures};
use super::memory::{MemoryFigure, memory_figures};
use super::statistics::sampling_error;
use super::timed::timed_figures;
use super::work::Work;
use crate::advice::timing_warnings;
use crate::output::folded_name;
use crate::query::{Profile, Selection, View};
use crate::run::{Ending, MAY_NOT_REPEAT, Run};
use crate::support::Error;
use crate::window::Phase;
use crate::window::{Boundary, Trigger};

/// The most instructions by which a phase boundary can be late under `--exact`. It is late if it is
/// at the Enter of a typed command, or at console text that the plugin did not see being sent.
const MARKER_ERROR: u64 = 1000;
/// The most instructions that it takes to send a buffered byte to the console.
const BYTE_COST: u64 = 50;

impl Measurement {
    /// The profile's own event comes first, and then the other events of its recording.
    pub fn of_run(profile: &Profile, run: &Run) -> Result<Self, Error> {
        let mut others = profile.of_other_events();
        others.retain(|it| !it.is_denominator());
        let events = Vec::from_iter([profile].into_iter().chain(&others));
        let metrics = profile.raw().metrics.values.iter();
        let metrics = metrics.map(|(name, &value)| (Key::Metric(name.clone()), value));
        let timed = selections(profile).into_iter().flat_map(|selection| {
            let key = move |figure| Key::Timed { figure, phase: selection.name().into() };
            timed_figures(&events, selection).into_iter().map(move |it| (key(it.0), it.1))
        });
        let memory =
            memory_figures(profile).into_iter().map(|((figure, subject), (bytes, parts))| {
                let key = Key::Memory { figure, subject };
                ((key.clone(), bytes), (key, parts))
            });
        let (memory, mut memory_parts): (Vec<_>, BTreeMap<_, _>) = memory.unzip();
        memory_parts.retain(|key, _| key.memory() != Some(MemoryFigure::Margin));
        let conditions = Conditions::of_run(profile, run)?;
        Ok(Self {
            runs: vec![Outcome { conditions, flaws: flaws(profile, run) }],
            events: events.iter().map(|it| event_figures(it, run)).collect(),
            scalars: metrics.chain(timed).chain(memory).map(|(key, it)| (key, it.into())).collect(),
            memory_parts,
            commit: run.commit.clone(),
            origin: Origin {
                folder: Some(run.folder.clone()),
                command: run.command.clone(),
                ..Origin::of_file("run", &run.folder)
            },
            aliases: aliases(profile),
        })
    }
}

fn flaws(profile: &Profile, run: &Run) -> Vec<Flaw> {
    let (window, raw) = (profile.window(), profile.raw());
    let is_truncated = match run.end.reason {
        Ending::GuestExited | Ending::Stopped => false,
        Ending::QemuFailed | Ending::FailurePattern | Ending::Garbled | Ending::DiskFull => true,
        _ => window.stop.is_none(),
    };
    let gap = (window.outstanding().map(|missing| format!("{missing} never appeared")))
        .or(profile.gap())
        .or(is_truncated.then(|| run.end.description.clone()));
    let has_hazard = run.warnings.iter().any(|warning| warning.starts_with(MAY_NOT_REPEAT));
    // A guest that repeats its workload for ever is cut off in some repeat, and the others are judged.
    let is_restarted = window.is_repeating()
        && (raw.suite.runs.is_empty() || run.end.reason == Ending::GuestExited);
    let flaws = [
        gap.map(Flaw::Truncated),
        (!raw.is_whole()).then_some(Flaw::Incomplete),
        raw.metrics.doubled.clone().map(Flaw::DoubledMetric),
        is_restarted.then_some(Flaw::Restarted),
        (only_prints(profile) || benchmarks_only_print(profile)).then_some(Flaw::OnlyPrints),
        profile.leftover_work().map(|function| Flaw::Leftover(function.into())),
        has_hazard.then_some(Flaw::MayNotRepeat),
        timing_warnings(profile).pop().map(Flaw::Mistimed),
        profile.checked_heap().err().map(Flaw::UnknownHeap),
    ];
    flaws.into_iter().flatten().collect()
}

/// Whether printing the workload's console output could explain all its instructions.
fn only_prints(profile: &Profile) -> bool {
    let window = profile.window();
    let (Some(start), Some(stop)) = (&window.start, &window.stop) else { return false };
    let view = profile.view(profile.main_selection());
    let bytes = stop.console.saturating_sub(start.console);
    matches!(start.trigger, Trigger::Marker(_))
        && profile.event().kind == EventKind::Instructions
        && view.total() <= BYTE_COST * bytes + total_error(&view)
}

/// The same for a suite whose benchmarks all start at console lines.
fn benchmarks_only_print(profile: &Profile) -> bool {
    let runs = &profile.raw().suite.runs;
    let bytes: u64 = runs.iter().map(|run| run.stop.1.saturating_sub(run.start.1)).sum();
    let totals = profile.benchmark_costs().iter().map(|it| it.total);
    profile.window().spec.bench_start.is_some()
        && profile.event().kind == EventKind::Instructions
        && totals.fold(0, u64::saturating_add) <= BYTE_COST * bytes
}

fn aliases(Profile { sites, .. }: &Profile) -> BTreeMap<String, String> {
    let functions = sites.functions();
    let pairs = functions.clone().flat_map(|id| {
        sites.aliases(id).iter().map(move |alias| (alias.clone(), sites.full_name(id).to_owned()))
    });
    let mut aliases = BTreeMap::from_iter(pairs);
    // A function's own name never counts as an alias of another function.
    for id in functions {
        aliases.remove(sites.spellings(id)[1]);
    }
    aliases
}

fn selections(profile: &Profile) -> Vec<Selection> {
    let phases = if profile.window().has_workload() { profile.phases() } else { Vec::new() };
    phases.into_iter().chain([Selection::Whole]).collect()
}

fn event_figures(profile: &Profile, run: &Run) -> EventFigures {
    let views = selections(profile).into_iter().map(|selection| profile.view(selection));
    let phases = views.map(|view| (view.selection.name().into(), phase_figures(&view, profile)));
    let benchmarks = profile.map_benchmarks(|view| (view.name(), phase_figures(view, profile)));
    EventFigures {
        method: Some(Method {
            arch: profile.settings().arch.name.into(),
            event: profile.event_name().into(),
            unit: profile.unit().into(),
            qemu: run.qemu_version.clone(),
            period: sample_weight(profile),
            exact: profile.view(Selection::Whole).is_exact(),
            counted_stacks: profile.counted.is_some(),
            deterministic: run.deterministic,
            ignored: profile.options().ignore.iter().cloned().collect(),
            model: profile.cache_model(),
            schedules: 1,
            picks_samples: profile.options().picks_samples(),
        }),
        phases: phases.chain(benchmarks).collect(),
    }
}

/// `--stop-after` ends a running guest somewhere in a round of its loop. The total then follows from the time
/// alone, and the number of rounds that it paid for is known only to within one.
fn cutoff_error(view: &View, work: Option<&Work>) -> u64 {
    let mut marks = view.profile.raw().contents.marks.iter();
    if view.selection != Selection::Phase(Phase::Workload)
        || !marks.any(|it| it.kind == MarkKind::Deadline && !it.name.is_empty())
    {
        return 0;
    }
    let unit = view.units().map_or(0.0, |it| it.share_of(view.total()));
    work.map_or(0.0, Work::costliest_round).max(unit).ceil() as u64
}

/// `whole` is the profile of the whole run, of which the view's may hold only one benchmark.
fn phase_figures(view: &View, whole: &Profile) -> PhaseFigures {
    let functions = view.costs().iter().map(|(id, cost)| {
        let costs = [cost.own, cost.self_cost, cost.total].map(Series::from);
        (view.profile.sites.full_name(*id).into(), costs)
    });
    let work = Work::of(view, whole);
    PhaseFigures {
        total: view.total().into(),
        units: view.units(),
        repeats: repeats(view),
        error: total_error(view).saturating_add(cutoff_error(view, work.as_ref())),
        functions: functions.collect(),
        stacks: view.stacks(folded_name),
        stack_floor: view.function_stacks().floor,
        lines: lines(view),
        callers: callers(view),
        work,
        ..PhaseFigures::default()
    }
}

fn lines(view: &View) -> BTreeMap<String, Vec<Line>> {
    let (profile, quotes) = (view.profile, view.profile.model.quotes());
    let functions = view.line_costs().into_iter().map(|(function, costs)| {
        // The order of files' indexes differs from run to run.
        let costs =
            BTreeMap::from_iter(costs.iter().map(|(it, cost)| ((profile.file(it.0), it.1), cost)));
        let mut firsts = BTreeMap::new();
        let lines = costs.into_iter().map(|((file, number), cost)| {
            let text = quotes.get(file, number).unwrap_or_default();
            Line {
                offset: number - *firsts.entry(file).or_insert(number),
                digest: digest(text),
                cost: cost.own + cost.inlined,
                calls: 0,
                place: Some((file.into(), number)),
                text: text.into(),
                inner: cost.heaviest_inner().map_or("", |it| profile.sites.full_name(it)).into(),
            }
        });
        (profile.sites.full_name(function).into(), lines.collect())
    });
    functions.collect()
}

fn repeats(view: &View) -> u64 {
    view.profile.query.benchmark.map_or(0, |index| view.profile.raw().suite.benchmarks[index].runs)
}

/// How many of a view's ends may be late. One counts for both ends of a phase.
fn late_ends(view: &View) -> u64 {
    let (profile, window) = (view.profile, view.profile.window());
    let late_splits = profile.tally().counts.as_ref().map_or(0, |it| it.late_splits);
    if let Some(index) = profile.query.benchmark {
        let start = window.workload_starts().get(index);
        return late_splits + u64::from(matches!(start, Some((SplitPoint::Mark(_), _))));
    }
    let is_at_enter =
        |it: &Boundary| it.trigger == Trigger::Command && matches!(it.point, SplitPoint::Mark(_));
    let has_ends = view.selection != Selection::Whole || profile.settings().only.is_some();
    (has_ends && (late_splits > 0 || window.start.iter().chain(&window.stop).any(is_at_enter)))
        .into()
}

/// The most by which a phase's total can be off.
fn total_error(view: &View) -> u64 {
    let profile = view.profile;
    let cpus: BTreeSet<_> = profile.samples.iter().map(|(key, _)| key.cpu).collect();
    let cpus = cpus.len().max(1) as u64;
    match view.is_exact() {
        true if view.has_counts() => {
            MARKER_ERROR * late_ends(view) * cpus * instruction_cost(profile)
        }
        true => 0,
        false if profile.event().kind == EventKind::WeighedCall => {
            sampling_error(view.total() as f64 * sample_weight(profile) as f64)
        }
        // Each vCPU has one sample in every period, so only a phase's two ends are uncertain.
        false => 2 * repeats(view).max(1) * cpus * profile.event().period,
    }
}

/// What an instruction costs: one, or in modelled cycles, its cost if it misses every cache once.
fn instruction_cost(profile: &Profile) -> u64 {
    match &profile.settings().cache {
        Some(model) if profile.event().kind == EventKind::Cycles => {
            model.instruction_weight + model.miss_weights.iter().sum::<u64>()
        }
        _ => 1,
    }
}

/// What one sample weighs. If calls are weighted by an argument, the heavy samples dominate the
/// error, so this is the size-biased mean: the sum of squared weights over the sum of weights.
fn sample_weight(profile: &Profile) -> u64 {
    match profile.event() {
        event if event.samples_everything() => 0,
        event if event.kind == EventKind::WeighedCall => {
            let amounts =
                profile.samples.iter().map(|(_, it)| (it.samples as f64, it.weight as f64));
            let squares: f64 =
                amounts.clone().map(|(samples, weight)| weight * weight / samples).sum();
            (squares / amounts.map(|(_, weight)| weight).sum::<f64>()) as u64
        }
        event => event.period,
    }
}
