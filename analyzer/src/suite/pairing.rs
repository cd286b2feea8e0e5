//! Pairs each start of a benchmark with its stop, and refuses edges that cannot be paired.

use qperf_format::recording::{MAX_MARKS, Mark, Moment};
use qperf_format::window::{Position, Window};

use super::edges::{Edge, Source, edges, order, position};
use super::units::{BENCHMARK_PREFIX, Units};
use crate::support::{Map, grouped};
use crate::window::Phase;

/// The plugin records one more, which shows that there were too many.
pub const MAX_RUNS: u64 = MAX_MARKS - 1;
const MAX_BENCHMARKS: usize = 10_000;
/// The name of a benchmark, and of a unit, that the guest does not name.
const NAMELESS: [&str; 2] = ["benchmark", "unit"];

#[derive(Default)]
pub struct Suite {
    /// The benchmarks by name, in the order of their first runs.
    pub benchmarks: Map<String, Benchmark>,
    /// The runs of all benchmarks, in order.
    pub runs: Vec<BenchmarkRun>,
    /// Why the benchmarks are not those that the user asked for. The runs before the trouble are there.
    pub problem: Option<String>,
}

pub struct Benchmark {
    pub runs: u64,
    /// The sum of the amounts that the guest gave.
    pub units: Option<Units>,
}

pub struct BenchmarkRun {
    /// An index into [`Suite::benchmarks`].
    pub benchmark: usize,
    pub start: Position,
    pub stop: Position,
}

impl Suite {
    /// Finds the benchmarks of a run that has ended. With `only`, no other phase was recorded.
    pub fn find(window: &Window, marks: &[Mark], only: Option<Phase>) -> Self {
        let mut suite = Self::default();
        suite.problem = match window.has_too_many_runs() {
            true => Some(too_many_runs()),
            false => suite.pair(window, edges(window, marks), only).err(),
        };
        suite
    }

    /// The index of the run that this moment is in.
    pub fn run_at(&self, moment: Moment) -> Option<usize> {
        let index = self.runs.partition_point(|run| run.start.0.precedes(moment)).checked_sub(1)?;
        (!self.runs[index].stop.0.precedes(moment)).then_some(index)
    }

    /// The same for the console byte with which the log reached this length.
    pub fn run_printing(&self, length: u64) -> Option<usize> {
        let index = self.runs.partition_point(|run| run.start.1 < length).checked_sub(1)?;
        (length <= self.runs[index].stop.1).then_some(index)
    }

    /// The benchmark that a user names, with or without the word that tells it from a phase.
    pub fn index_of(&self, wanted: &str) -> Option<usize> {
        let find = |name| self.benchmarks.get_index_of(name);
        find(wanted).or_else(|| find(wanted.strip_prefix(BENCHMARK_PREFIX)?))
    }

    pub fn name(&self, benchmark: usize) -> &str {
        self.benchmarks.get_index(benchmark).map_or("", |(name, _)| name)
    }

    fn pair(
        &mut self,
        window: &Window,
        edges: Vec<Edge>,
        only: Option<Phase>,
    ) -> Result<(), String> {
        let cut =
            window.stop.as_ref().filter(|_| window.spec.cuts_off()).map(|it| order(position(it)));
        let (mut open, mut has_skipped, mut has_lines) = (None::<Edge>, false, false);
        for edge in edges.into_iter().take_while(|it| cut.is_none_or(|cut| order(it.at) <= cut)) {
            let is_own = |start: &mut Edge| {
                start.source == edge.source
                    || (start.source, edge.source) == (Source::Implied, Source::Line)
            };
            if !edge.is_start {
                match open.take_if(is_own) {
                    Some(start) => {
                        has_lines |= edge.source == Source::Line;
                        self.add(start, edge)?;
                    }
                    // A stop pattern may match the lines of tests that the start pattern leaves out.
                    None if edge.source == Source::Line || has_skipped => {}
                    None => return Err("the guest stopped a benchmark that had not started; call bench_start before each bench_stop".into()),
                }
            } else if !counts(window, edge.at, only) {
                has_skipped = true;
            } else if let Some(start) =
                open.as_ref().filter(|it| [it.source, edge.source] != [Source::Implied; 2])
            {
                return Err(overlap(start, &edge));
            } else {
                (open, has_skipped) = (Some(edge), false);
            }
        }
        match open.filter(|it| it.source != Source::Implied && cut.is_none()) {
            Some(start) => Err(unfinished(&start, window)),
            None => self.absence(window, has_lines).map_or(Ok(()), Err),
        }
    }

    fn add(&mut self, start: Edge, stop: Edge) -> Result<(), String> {
        if let Some((first, second)) =
            start.name.as_ref().zip(stop.name.as_ref()).filter(|it| it.0 != it.1)
        {
            return Err(format!(
                "the benchmark {first:?} was stopped by the line of {second:?}; make --bench-stop match the end of each benchmark, and name it as --bench-start does"
            ));
        }
        let name = start.name.or(stop.name).unwrap_or(NAMELESS[0].into());
        let amount = stop.amount.or(start.amount).map(|text| {
            let failed = |_| format!("the amount {text:?} of the benchmark {name:?} is no whole number; have the group `amount` match only digits");
            text.replace([',', '_', '\''], "").parse::<u64>().map_err(failed)
        });
        let unit = stop.unit.or(start.unit).unwrap_or(NAMELESS[1].into());
        let units = amount.transpose()?.filter(|&it| it > 0).map(|amount| Units { amount, unit });
        if self.benchmarks.len() >= MAX_BENCHMARKS && !self.benchmarks.contains_key(&name) {
            return Err(format!(
                "the run has more than {} benchmarks; give fewer names, or divide the suite",
                grouped(MAX_BENCHMARKS as u64)
            ));
        }
        let (entry, quoted) = (self.benchmarks.entry(name.clone()), format!("{name:?}"));
        let index = entry.index();
        let none_yet = units.clone().map(|it| Units { amount: 0, ..it });
        let benchmark = entry.or_insert(Benchmark { runs: 0, units: none_yet });
        match (&mut benchmark.units, units) {
            // A baseline stores signed 64-bit numbers.
            (Some(sum), Some(more)) if sum.singular() == more.singular() => {
                sum.amount = sum.amount.saturating_add(more.amount).min(i64::MAX as u64);
            }
            (None, None) => {}
            _ => {
                return Err(format!(
                    "the runs of the benchmark {quoted} do not all have an amount in one unit; give them that, or name them apart"
                ));
            }
        }
        benchmark.runs += 1;
        self.runs.push(BenchmarkRun { benchmark: index, start: start.at, stop: stop.at });
        if self.runs.len() as u64 > MAX_RUNS { Err(too_many_runs()) } else { Ok(()) }
    }

    /// Says what the user asked for in vain.
    fn absence(&self, window: &Window, has_lines: bool) -> Option<String> {
        let spec = &window.spec;
        let place = if spec.start.is_some() || spec.stop.is_some() || spec.typing.is_some() {
            " in the workload"
        } else {
            ""
        };
        match spec.bench_start.as_ref().or(spec.bench_stop.as_ref()) {
            Some(pattern) if !has_lines => {
                let flag =
                    if spec.bench_start.is_some() { "--bench-start" } else { "--bench-stop" };
                Some(format!(
                    "no benchmark ran{place}, as no console line matched {flag} '{pattern}'; compare the pattern with console.log"
                ))
            }
            _ if !spec.bench.is_empty() && self.runs.is_empty() => Some(format!(
                "no function that matches --bench {} was called and returned{place}",
                spec.bench.join(" or ")
            )),
            _ => None,
        }
    }
}

pub fn too_many_runs() -> String {
    format!(
        "the benchmarks have more than {} runs; put a loop inside each, or time single calls with --trace",
        grouped(MAX_RUNS)
    )
}

/// Whether a run that starts here counts. None does outside the boundaries that the user named.
fn counts(window: &Window, at: Position, only: Option<Phase>) -> bool {
    let (spec, has_passed) = (&window.spec, |boundary: &_| order(position(boundary)) <= order(at));
    let is_early = window.awaits_start() || window.start.as_ref().is_some_and(|it| !has_passed(it));
    let is_late = window.stop.as_ref().is_some_and(has_passed);
    let is_repeat = !window.repeats.partition_point(has_passed).is_multiple_of(2);
    let phase = match (is_early || !window.has_workload(), is_late) {
        (true, _) => Phase::Boot,
        (_, true) => Phase::Post,
        _ => Phase::Workload,
    };
    let is_named = |trigger: &Option<_>| trigger.is_some() || spec.typing.is_some();
    let is_outside =
        is_early && is_named(&spec.start) || is_late && !is_repeat && is_named(&spec.stop);
    !is_outside && only.is_none_or(|only| only == phase)
}

fn subject(edge: &Edge) -> String {
    edge.name.as_ref().map_or("a benchmark".into(), |name| format!("the benchmark {name:?}"))
}

fn overlap(first: &Edge, second: &Edge) -> String {
    let cure = match [first.source, second.source] {
        [Source::Line, Source::Line] => "make --bench-stop match the end of each",
        [Source::Mark, Source::Mark] => {
            "stop each before the next starts, and let no function of --bench call another"
        }
        _ => "use one of functions, lines, hooks and typed workloads",
    };
    let second = if first.name == second.name {
        "it started again".into()
    } else {
        subject(second) + " started"
    };
    format!(
        "{} had not stopped when {second}, and benchmarks cannot overlap; {cure}",
        subject(first)
    )
}

fn unfinished(start: &Edge, window: &Window) -> String {
    let cure = match (start.source, &window.spec.bench_stop) {
        (Source::Line, Some(pattern)) => {
            format!("no later console line matched --bench-stop '{pattern}'")
        }
        (Source::Command, _) => "the prompt did not come back after its command".into(),
        _ => "its function must return, or the guest must call bench_stop".into(),
    };
    format!("{} started and never stopped; {cure}", subject(start))
}
