//! Each benchmark as a [`Profile`] of its own, and the amounts by which costs are divided.

use std::{panic, thread};

use itertools::Itertools;
use qperf_format::event::EventKind;
use qperf_format::recording::SplitPoint;

use super::benchmark_cost::BenchmarkCost;
use super::profile::{Profile, Query};
use super::selection::Selection;
use super::view::View;
use crate::suite::{BENCHMARK_PREFIX, Per, RUN_UNIT, Units};
use crate::support::{Error, nearest, printable};

/// This many benchmarks have their details in a run's reports, however large they are.
const ALWAYS_DETAILED: usize = 50;
/// More have theirs while all of them together have at most this many distinct counts or samples.
const MOST_DETAILED_COUNTS: usize = 200_000;

impl Profile {
    /// The profile of the benchmark with this name. Its [`Selection::Whole`] is all runs of the benchmark.
    pub fn of_benchmark(&self, name: &str) -> Result<Self, Error> {
        let suite = &self.raw().suite;
        let index = suite.index_of(name).ok_or_else(|| {
            let cure = match nearest(name, suite.benchmarks.keys().map(String::as_str))[..] {
                _ if suite.benchmarks.is_empty() => {
                    "the phases are boot, workload, post and run".into()
                }
                [] => "benchmarks.csv lists the benchmarks".into(),
                ref near => format!("near names: {}", near.join(", ")),
            };
            Error::Benchmark(format!("the run has no phase or benchmark {name:?}; {cure}"))
        })?;
        let mut profile = self.benchmark(index);
        profile.warnings.clone_from(&self.warnings);
        Ok(profile)
    }

    /// What each benchmark cost, in the order of their first runs.
    pub fn benchmark_costs(&self) -> &[BenchmarkCost] {
        self.benchmark_costs.get_or_init(|| {
            let runs = self.raw().suite.runs.iter().enumerate();
            let runs = runs.map(|(index, run)| (run.benchmark, index)).into_group_map();
            self.detailed_benchmarks();
            in_parallel(self.benchmark_count(), |index| self.cost(index, &runs[&index]))
        })
    }

    /// Says why something that the user asked for was not measured, or only in part.
    #[doc(hidden)]
    pub fn gap(&self) -> Option<String> {
        let problem = self.raw().suite.problem.as_deref().map(|it| printable(it).into());
        self.gap_in_phase()
            .or(problem)
            .or_else(|| self.empty_benchmark())
            .or_else(|| self.missing_amount())
    }

    /// The profiles of the first benchmarks, whose stacks and functions go into the run's reports. Each of
    /// a large kernel's benchmarks runs thousands of functions, so all of them would take gigabytes.
    pub(crate) fn detailed_benchmarks(&self) -> &[Self] {
        self.detailed_benchmarks.get_or_init(|| {
            let mut size = 0;
            let fitting = (0..self.benchmark_count()).take_while(|&index| {
                let tally = self.raw().tally(self.query.event, Some(index));
                let by_path = tally.counts.as_ref().and_then(|it| it.by_path.as_ref());
                size += by_path.map_or(tally.samples.len(), |it| it.costs.all.len());
                index < ALWAYS_DETAILED || size <= MOST_DETAILED_COUNTS
            });
            in_parallel(fitting.count(), |index| {
                let profile = self.benchmark(index);
                // Every report needs the functions' costs, which the profile keeps.
                profile.view(Selection::Whole).costs();
                profile
            })
        })
    }

    /// Reads the profile of every benchmark, and keeps only the results.
    pub(crate) fn map_benchmarks<T: Send>(&self, read: impl Fn(&View) -> T + Sync) -> Vec<T> {
        self.detailed_benchmarks();
        in_parallel(self.benchmark_count(), |index| self.read_benchmark(index, &read))
    }

    fn read_benchmark<T>(&self, index: usize, read: impl Fn(&View) -> T) -> T {
        match self.detailed_benchmarks().get(index) {
            Some(profile) => read(&profile.view(Selection::Whole)),
            None => read(&self.benchmark(index).view(Selection::Whole)),
        }
    }

    fn benchmark_count(&self) -> usize {
        if self.query.benchmark.is_none() { self.raw().suite.benchmarks.len() } else { 0 }
    }

    /// The name of the benchmark that this profile holds alone.
    pub(crate) fn benchmark_name(&self) -> Option<&str> {
        Some(self.raw().suite.name(self.query.benchmark?))
    }

    /// Whether the event was recorded to be the denominator of the others.
    pub(crate) fn is_denominator(&self) -> bool {
        self.query.event > 0
            && self
                .options()
                .per
                .as_ref()
                .is_some_and(|it| it.calls.is_some() && it.name == self.event_name())
    }

    fn benchmark(&self, index: usize) -> Self {
        Query { benchmark: Some(index), ..self.query.clone() }.answer(self.model.clone())
    }

    /// The figures of one benchmark. `runs` are the indexes of its runs in the suite.
    fn cost(&self, index: usize, runs: &[usize]) -> BenchmarkCost {
        let (raw, event) = (self.raw(), self.query.event);
        let of_run = |&run: &usize| match self.model.counts.get(&(event, Some(index))) {
            _ if self.options().picks_samples() => None,
            Some(Ok(_)) => Some(raw.benchmarks[event].counted_runs[run]),
            _ if self.event().samples_everything() || self.event().kind == EventKind::OffCpu => {
                Some(raw.benchmarks[event].sampled_runs[run])
            }
            _ => self.instructions_between_marks(run),
        };
        let costs = Option::<Vec<_>>::from_iter(runs.iter().map(of_run))
            .map(|it| it.into_iter().sorted().collect_vec());
        let (total, exact) = match &costs {
            Some(costs) => (costs.iter().copied().fold(0, u64::saturating_add), true),
            None => self.read_benchmark(index, |view| (view.total(), view.is_exact())),
        };
        let units = self.units(Some(index), Selection::Whole).expect("a benchmark has runs");
        let detailed = self.detailed_benchmarks().get(index);
        BenchmarkCost {
            name: raw.suite.name(index).into(),
            runs: runs.len() as u64,
            total,
            per_unit: units.share_of(total),
            units,
            exact,
            spread: costs.map(|it| [it[0], it[(it.len() - 1) / 2], it[it.len() - 1]]),
            waiting: detailed.and_then(|it| it.view(Selection::Whole).waiting()),
        }
    }

    /// Each mark has its thread's count of instructions, so hooks on one vCPU need no `--exact` for a total.
    fn instructions_between_marks(&self, run: usize) -> Option<u64> {
        let raw = self.raw();
        let [start, stop] =
            [raw.suite.runs[run].start, raw.suite.runs[run].stop].map(|(point, _)| {
                let SplitPoint::Mark(index) = point else { return None };
                raw.contents.marks.get(index as usize).filter(|mark| mark.moment.marks == index)
            });
        let (start, stop) =
            start.zip(stop).filter(|_| self.event().kind == EventKind::Instructions)?;
        let mut cpus =
            raw.samples[self.query.event].contexts.keys().map(|it| it.cpu).chain([stop.cpu]);
        cpus.all(|cpu| cpu == start.cpu)
            .then(|| stop.moment.instructions.saturating_sub(start.moment.instructions))
    }

    /// A guest that buffers its console sends a benchmark's two lines together, after the work.
    fn empty_benchmark(&self) -> Option<String> {
        let (raw, is_counted) = (
            self.raw(),
            self.event().kind == EventKind::Instructions && matches!(self.counts, Some(Ok(_))),
        );
        let costs = raw.suite.runs.iter().zip(&raw.benchmarks[self.query.event].counted_runs);
        let (run, _) = costs.filter(|_| is_counted).find(|(_, cost)| **cost == 0)?;
        Some(format!(
            "the benchmark {:?} started and stopped in one write to the console, so none of its work lies between; have the guest flush each line, or use --bench or hooks",
            raw.suite.name(run.benchmark)
        ))
    }

    fn missing_amount(&self) -> Option<String> {
        let (per, main) = (self.options().per.as_ref()?, self.view(self.main_selection()));
        let cure = match per.calls {
            _ if main.units().is_some() => return None,
            Some(_) if self.event_names().contains(&&*per.name) => {
                "name a function that it calls, and that is not inlined"
            }
            Some(_) => "record again with that --per",
            None => "have the guest count that metric, or print it on a QPERF_METRIC line",
        };
        Some(
            printable(&format!("--per {per} has nothing to divide the {} by; {cure}", main.name()))
                .into(),
        )
    }

    fn units(&self, benchmark: Option<usize>, selection: Selection) -> Option<Units> {
        let own = benchmark.map(|index| &self.raw().suite.benchmarks[index]);
        let of_per = || {
            let per = self.options().per.as_ref()?;
            Some(Units {
                amount: self.amount_of(per, benchmark, selection).filter(|&it| it > 0)?,
                unit: printable(&per.unit).into(),
            })
        };
        let of_runs = || Some(Units { amount: own?.runs, unit: RUN_UNIT.into() });
        own.and_then(|it| it.units.clone()).or_else(of_per).or_else(of_runs)
    }

    fn amount_of(&self, per: &Per, benchmark: Option<usize>, selection: Selection) -> Option<u64> {
        let raw = self.raw();
        if per.calls.is_some() {
            let tally =
                raw.tally(self.event_names().iter().position(|it| *it == per.name)?, benchmark);
            let is_inside = |context: u32| {
                tally
                    .contexts
                    .get_index(context as usize)
                    .is_some_and(|it| selection.includes(it.0.phase))
            };
            let calls = tally.samples.iter().filter(|((context, _), _)| is_inside(*context));
            return Some(
                calls.map(|(_, it)| it.weight).fold(0, u64::saturating_add).min(i64::MAX as u64),
            );
        }
        let Some(benchmark) = benchmark else { return raw.metrics.values.get(&per.name).copied() };
        let values = raw
            .metrics
            .of_runs
            .get(&per.name)?
            .iter()
            .filter(|(run, _)| raw.suite.runs[**run].benchmark == benchmark);
        Some(values.map(|(_, &value)| value).fold(0, u64::saturating_add).min(i64::MAX as u64))
    }
}

impl View<'_> {
    /// The amount by which the view's costs are divided. A benchmark has the guest's amount, or else that
    /// of `--per`, or else its runs. Of the other views, only the main one can have an amount.
    pub(crate) fn units(&self) -> Option<Units> {
        let Self { profile, selection, .. } = *self;
        if selection != profile.main_selection()
            && (selection != Selection::Focus || profile.query.benchmark.is_none())
        {
            return None;
        }
        profile.units(profile.query.benchmark, selection)
    }

    /// The name of the view in a table that has phases too. A benchmark named like a phase is told apart.
    pub(crate) fn label(&self) -> String {
        let name = self.name();
        let plain = name
            .strip_prefix(BENCHMARK_PREFIX)
            .filter(|it| !["boot", "workload", "post", "run", "focus"].contains(it));
        plain.map(String::from).unwrap_or(name)
    }
}

/// The results of `make` for each index, in order. Each thread takes every Nth index, as neighbours cost alike.
fn in_parallel<T: Send>(count: usize, make: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (threads, make) =
        (thread::available_parallelism().map_or(1, usize::from).min(count), &make);
    thread::scope(|scope| {
        let part =
            |first| scope.spawn(move || Vec::from_iter((first..count).step_by(threads).map(make)));
        let parts = Vec::from_iter((0..threads).map(part)).into_iter();
        let parts = parts.map(|it| it.join().unwrap_or_else(|it| panic::resume_unwind(it)));
        let mut parts = Vec::from_iter(parts.map(Vec::into_iter));
        (0..count).filter_map(|index| parts[index % threads].next()).collect()
    })
}
