//! Each benchmark as a [`Profile`] of its own, and the amounts by which costs are divided.

use std::{panic, thread};

use itertools::Itertools;
use qperf_format::event::EventKind;
use qperf_format::recording::SplitPoint;
use serde::Serialize;

use super::profile::{Profile, Query};
use super::selection::Selection;
use super::view::View;
use crate::suite::{BENCHMARK_PREFIX, Per, RUN_UNIT, Units};
use crate::support::{Error, nearest, printable};

/// What one benchmark cost, in its profile's unit.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BenchmarkCost {
    pub name: String,
    pub runs: u64,
    pub total: u64,
    #[serde(flatten)]
    pub(crate) units: Units,
    /// The total for each unit of the benchmark's amount, or for each run if it has none.
    pub per_unit: f64,
    /// Whether `total` was counted, and not estimated from samples.
    pub exact: bool,
    /// The cost of the cheapest, the median and the costliest run, if every run was counted whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<[u64; 3]>,
    /// The part of `total` that only waited, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<u64>,
}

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
    pub fn benchmark_costs(&self) -> Vec<BenchmarkCost> {
        let runs = self.raw().suite.runs.iter().enumerate();
        let mut runs = runs.map(|(index, run)| (run.benchmark, index)).into_group_map();
        let costs = self.benchmarks().iter().enumerate();
        costs.map(|(index, it)| it.cost(index, &runs.remove(&index).unwrap_or_default())).collect()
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

    pub(crate) fn benchmarks(&self) -> &[Self] {
        self.benchmarks.get_or_init(|| {
            let count =
                if self.query.benchmark.is_none() { self.raw().suite.benchmarks.len() } else { 0 };
            let threads = thread::available_parallelism().map_or(1, usize::from).min(count);
            let part = |part: usize| {
                let profiles = (part * count / threads..(part + 1) * count / threads)
                    .map(|it| self.benchmark(it));
                // Every report needs the functions' costs, which the profile keeps.
                Vec::from_iter(profiles.inspect(|it| _ = it.view(Selection::Whole).costs()))
            };
            thread::scope(|scope| {
                let parts =
                    Vec::from_iter((0..threads).map(|index| scope.spawn(move || part(index))));
                parts
                    .into_iter()
                    .flat_map(|it| it.join().unwrap_or_else(|it| panic::resume_unwind(it)))
                    .collect()
            })
        })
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

    /// The figures of a benchmark's profile. `runs` are the indexes of its runs in the suite.
    fn cost(&self, index: usize, runs: &[usize]) -> BenchmarkCost {
        let (view, raw) = (self.view(Selection::Whole), self.raw());
        let own = &raw.benchmarks[self.query.event];
        let of_run = |&run: &usize| match () {
            () if self.options().picks_samples() => None,
            () if view.has_counts() => Some(own.counted_runs[run]),
            () if view.is_exact() || self.event().kind == EventKind::OffCpu => {
                Some(own.sampled_runs[run])
            }
            () => self.instructions_between_marks(run),
        };
        let costs = Option::<Vec<_>>::from_iter(runs.iter().map(of_run))
            .map(|it| it.into_iter().sorted().collect_vec());
        let total = costs
            .as_ref()
            .map_or(view.total(), |it| it.iter().copied().fold(0, u64::saturating_add));
        let units = view.units().expect("a benchmark has runs");
        BenchmarkCost {
            name: raw.suite.name(index).into(),
            runs: runs.len() as u64,
            total,
            per_unit: units.share_of(total),
            units,
            exact: costs.is_some() || view.is_exact(),
            spread: costs.map(|it| [it[0], it[(it.len() - 1) / 2], it[it.len() - 1]]),
            waiting: view.waiting(),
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
        let own = profile.query.benchmark.map(|index| &profile.raw().suite.benchmarks[index]);
        let of_per = || {
            let per = profile.options().per.as_ref()?;
            Some(Units {
                amount: self.amount_of(per).filter(|&it| it > 0)?,
                unit: printable(&per.unit).into(),
            })
        };
        let of_runs = || Some(Units { amount: own?.runs, unit: RUN_UNIT.into() });
        own.and_then(|it| it.units.clone()).or_else(of_per).or_else(of_runs)
    }

    /// The name of the view in a table that has phases too. A benchmark named like a phase is told apart.
    pub(crate) fn label(&self) -> String {
        let name = self.name();
        let plain = name
            .strip_prefix(BENCHMARK_PREFIX)
            .filter(|it| !["boot", "workload", "post", "run", "focus"].contains(it));
        plain.map(String::from).unwrap_or(name)
    }

    fn amount_of(&self, per: &Per) -> Option<u64> {
        let (raw, benchmark) = (self.profile.raw(), self.profile.query.benchmark);
        if per.calls.is_some() {
            let tally = raw.tally(
                self.profile.event_names().iter().position(|it| *it == per.name)?,
                benchmark,
            );
            let is_inside = |context: u32| {
                tally
                    .contexts
                    .get_index(context as usize)
                    .is_some_and(|it| self.selection.includes(it.0.phase))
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
