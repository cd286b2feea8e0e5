//! Reads a recording into a [`RawProfile`]. The small records come first, because each [`Mark`] among
//! them may be a phase boundary. The samples, exact counts and timed spans are then added up by phase.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::ops::Range;
use std::path::Path;

use qperf_format::Malformed;
use qperf_format::address::Placement;
use qperf_format::event::EventKind;
use qperf_format::recording::{
    Disabled, Header, Mark, MarkKind, Module, Moment, OpenError, Reader, Record, Sample, Span,
    SpanKind, StackUse, Summary, Task, VERSION, Value,
};

use super::benchmarks::EventBenchmarks;
use super::console::Console;
use super::context::Context;
use super::counts::PhasedCounts;
use super::heap::RawHeap;
use super::metrics::Metrics;
use super::places::Places;
use super::samples::EventSamples;
use super::spans::{Clock, Spans};
use super::timeline::MAX_TICKS;
use crate::suite::Suite;
use crate::support::{Error, printable};
use crate::window::{Phase, Trigger, Window, WindowScanner, WindowSpec};

/// How many events can each have a timeline of full size. More share that space, to bound memory.
const FULL_TIMELINES: usize = 4;

/// The label of a sleep that lasted until the recording's end.
const NEVER_RESUMED: &str = "never resumed";

/// What to read. Adding samples up loses their exact times, so filters by time apply here, not in a
/// query.
pub struct Reading<'a> {
    pub recording: &'a Path,
    pub console: Option<&'a Path>,
    pub window: WindowSpec,
    /// Samples from outside these seconds of host time are left out.
    pub seconds: Range<f64>,
    /// Whether to use the spans of a vCPU and a task. Samples are filtered later, by the query.
    pub includes: &'a dyn Fn(Option<u32>, Option<&Task>) -> bool,
}

/// A recording with equal samples added up, so memory grows with distinct stacks and not with samples.
pub struct RawProfile {
    pub header: Header,
    pub contents: Contents,
    pub window: Window,
    /// Under `--only`, whether instrumentation was disabled during a part of the wanted phase.
    pub has_gap: bool,
    pub console: Console,
    /// The guest's own figures, from its counters and its console.
    pub metrics: Metrics,
    pub places: Places,
    /// The samples of each of the header's events.
    pub samples: Vec<EventSamples>,
    pub suite: Suite,
    /// The benchmarks' share of each event.
    pub benchmarks: Vec<EventBenchmarks>,
    /// The timed calls, locks, time slices and traps, if the run timed anything.
    pub spans: Option<Spans>,
    pub heap: RawHeap,
}

/// A recording's small records.
#[derive(Default)]
pub struct Contents {
    /// The files of code in the guest, and the offsets from their link addresses at which they ran.
    pub modules: Vec<Module>,
    pub placements: Vec<Placement>,
    pub marks: Vec<Mark>,
    /// The stacks of `--memory`, by their ids.
    pub stacks: BTreeMap<u64, StackUse>,
    disabled: Vec<Disabled>,
    counters: BTreeMap<String, u64>,
    pub summary: Option<Summary>,
    pub damaged_chunks: u64,
}

impl RawProfile {
    pub fn read(reading: Reading) -> Result<Self, Error> {
        let Reading { recording, console, ref window, ref seconds, .. } = reading;
        let mut reader = open_recording(recording)?;
        let header = reader.header().clone();
        check_marked(&header, window)?;
        let (contents, mut unread) =
            Contents::read(&mut reader).map_err(Error::reading(recording))?;

        let window = WindowScanner::scan(window.clone(), &contents.marks, console)?;
        let suite = Suite::find(&window, &contents.marks, header.settings.only);
        let mut metrics = read_log(console, |log| Metrics::read(log, &window.spec, &suite))?;
        metrics.add_counters(contents.counters.clone());

        let (events, only) = (&header.settings.events, header.settings.only);
        let max_ticks = MAX_TICKS * FULL_TIMELINES / events.len().max(FULL_TIMELINES);
        let samples = events.iter().map(|event| {
            let counts = event.has_counts.then(|| PhasedCounts::new(&window, only));
            EventSamples::new(event.kind, max_ticks, counts)
        });
        let console = read_log(console, Console::read)?;
        let spans = header.settings.timing.clone().map(|timing| {
            let is_host_time = timing.instruction_shift.is_none();
            Spans::new(
                timing,
                Clock::new(is_host_time, &console, contents.marks.len(), &suite, seconds),
            )
        });
        let mut profile = Self {
            samples: samples.collect(),
            benchmarks: events.iter().map(|event| EventBenchmarks::new(event, &suite)).collect(),
            suite,
            has_gap: only.is_some_and(|phase| was_disabled_in(&contents.disabled, phase, &window)),
            spans,
            heap: RawHeap::default(),
            console,
            places: Places::default(),
            header,
            contents,
            window,
            metrics,
        };
        // A task's sleep is divided among the phases, so the phases' times must be read first. So must
        // the paths that counts refer to.
        unread.sort_by_key(|record| !matches!(record, Record::Times(_) | Record::Paths(_)));
        for record in unread {
            let added = profile.add_record(record, &mut reader, &reading);
            let is_damaged = added.map_err(Error::reading(recording))?.is_err();
            profile.contents.damaged_chunks += u64::from(is_damaged);
        }
        let counts = profile.samples.iter_mut().filter_map(|it| it.counts.as_mut());
        counts.for_each(|counts| counts.merge(!profile.suite.runs.is_empty()));
        profile.benchmarks.iter_mut().for_each(|it| it.finish(&profile.suite));
        profile.heap.finish();
        for stack in profile.contents.stacks.values() {
            let frames = stack.moments().into_iter().flatten();
            frames.for_each(|frame| _ = profile.places.of_location(frame.0, stack.mode));
        }
        Ok(profile)
    }

    /// The samples and counts of an event in the whole run, or in one benchmark.
    pub fn tally(&self, event: usize, benchmark: Option<usize>) -> &EventSamples {
        benchmark.map_or(&self.samples[event], |index| &self.benchmarks[event].samples[index])
    }

    /// Whether no sample was lost.
    pub fn is_whole(&self) -> bool {
        let lost_nothing = |summary: Summary| summary.dropped_samples == 0 && summary.faults == 0;
        self.contents.damaged_chunks == 0 && self.contents.summary.is_some_and(lost_nothing)
    }

    /// The marks that the guest made with a name, which are shown on timelines.
    pub fn named_marks(&self) -> impl Iterator<Item = &Mark> {
        self.contents.marks.iter().filter(|mark| mark.kind == MarkKind::Named)
    }

    /// Reads and adds a large record. The inner error means that only this record is damaged.
    fn add_record(
        &mut self,
        record: Record,
        reader: &mut Reader<File>,
        reading: &Reading,
    ) -> io::Result<Result<(), Malformed>> {
        let is_in_time =
            |sample: &Sample| reading.seconds.contains(&(sample.moment.micros as f64 / 1e6));
        Ok(match record {
            Record::Samples(chunk) => reader.samples(chunk)?.and_then(|mut decoder| {
                while let Some(sample) = decoder.next_sample()? {
                    if is_in_time(sample) {
                        let phase = self.window.phase_at(sample.moment);
                        self.add_sample(sample, phase, None);
                        if let Some(run) = self.suite.run_at(sample.moment) {
                            self.add_sample(sample, phase, Some(run));
                        }
                    }
                }
                Ok(())
            }),
            Record::Counts(chunk) => reader.counts(chunk)?.map(|counts| {
                let event = usize::from(counts.event);
                if let Some(phased) = &mut self.samples[event].counts {
                    self.benchmarks[event].add_counts(
                        &counts,
                        &self.suite,
                        phased.phase,
                        &mut self.places,
                    );
                    phased.add(&counts, &mut self.places);
                }
            }),
            Record::Paths(chunk) => reader.paths(chunk)?.and_then(|it| self.places.add_paths(it)),
            Record::PathCounts(chunk) => reader.path_counts(chunk)?.and_then(|counts| {
                let (paths, mut all) =
                    (self.places.paths.len(), counts.costs.iter().chain(&counts.calls));
                let phased = self.samples[usize::from(counts.event)].counts.as_mut();
                let phased = phased.filter(|_| all.all(|it| (it.path as usize) < paths));
                let (phased, own) =
                    (phased.ok_or(Malformed)?, &mut self.benchmarks[usize::from(counts.event)]);
                own.add_by_path(&counts, &self.suite, phased.phase, &mut self.places);
                phased.add_by_path(&counts, &mut self.places);
                Ok(())
            }),
            Record::HeapChanges(chunk) => reader.heap_changes(chunk)?.and_then(|record| {
                let paths = record
                    .changes
                    .iter()
                    .map(|it| it.path)
                    .chain(record.unreleased.iter().map(|it| it.0));
                paths
                    .max()
                    .is_none_or(|last| (last as usize) < self.places.paths.len())
                    .then_some(())
                    .ok_or(Malformed)?;
                self.heap.add(record, &self.window, &self.suite, &self.contents.marks);
                Ok(())
            }),
            Record::Times(chunk) => reader.times(chunk)?.map(|times| {
                if let Some(Spans { clock, .. }) = &mut self.spans {
                    times
                        .0
                        .into_iter()
                        .for_each(|it| clock.add(it, &self.window, &self.console, &self.suite));
                }
            }),
            Record::Spans(chunk) => reader.spans(chunk)?.and_then(|mut decoder| {
                while let Some(span @ Span { sample, .. }) = decoder.next_span()? {
                    let phase = self.window.phase_at(sample.moment);
                    if span.kind == SpanKind::Sleep {
                        self.add_sleep(span, phase);
                    } else if let Some(spans) = &mut self.spans
                        && !spans.add_to_run(span, &mut self.places)
                        && is_in_time(sample)
                        && self.header.settings.only.is_none_or(|only| only == phase)
                        && (reading.includes)(sample.cpu, sample.task.as_ref())
                    {
                        spans.add(span, phase, &mut self.places);
                    }
                }
                Ok(())
            }),
            _ => Ok(()),
        })
    }

    /// Adds an `off-cpu` sample for each phase and benchmark that the sleep overlaps. Returns `None` if it cannot.
    fn add_sleep(&mut self, span: &Span, phase: Phase) -> Option<()> {
        let event =
            self.header.settings.events.iter().position(|it| it.kind == EventKind::OffCpu)? as u8;
        span.sample.stack.first()?;
        let time = span.start_nanos..span.start_nanos.saturating_add(span.elapsed_nanos);
        let clock = &self.spans.as_ref()?.clock;
        let (parts, of_runs) =
            (clock.divide(time.clone(), (phase, span.sample.moment)), clock.in_runs(time));
        let parts = parts.into_iter().map(|(phase, moment, weight)| (phase, moment, weight, None));
        let of_runs = of_runs
            .into_iter()
            .map(|(run, moment, weight)| (self.window.phase_at(moment), moment, weight, Some(run)));
        let label = if span.is_unfinished { NEVER_RESUMED } else { "" };
        let mut sample = Sample { label: label.into(), ..span.sample.clone() };
        for (phase, moment, weight, run) in Vec::from_iter(parts.chain(of_runs)) {
            (sample.moment, sample.values) = (moment, vec![Value { event, weight }]);
            self.add_sample(&sample, phase, run);
        }
        Some(())
    }

    /// Adds a sample to the whole recording, or to the benchmark that has this one of the suite's runs.
    fn add_sample(&mut self, sample: &Sample, phase: Phase, run: Option<usize>) {
        if self.header.settings.only.is_some_and(|only| only != phase) {
            return;
        }
        let stack = self.places.stack(sample);
        let task = self.places.task(sample);
        let context = Context { phase, cpu: sample.cpu, mode: sample.mode, task };
        let line = self.console.line_at(sample.moment.console);
        for value in &sample.values {
            let event = usize::from(value.event);
            let tally = match (run, &mut self.benchmarks[event]) {
                (Some(run), EventBenchmarks { samples, sampled_runs, .. }) => {
                    sampled_runs[run] = sampled_runs[run].saturating_add(value.weight);
                    &mut samples[self.suite.runs[run].benchmark]
                }
                (None, _) => &mut self.samples[event],
            };
            tally.add(sample, value.weight, context, stack, line);
        }
    }
}

impl Contents {
    /// Also returns the large records, each of which is only a position in the file so far.
    fn read(reader: &mut Reader<File>) -> io::Result<(Self, Vec<Record>)> {
        let (mut contents, mut unread) = (Self::default(), Vec::new());
        while let Some(record) = reader.next_record()? {
            match record {
                Record::Samples(_)
                | Record::Counts(_)
                | Record::Paths(_)
                | Record::PathCounts(_)
                | Record::Spans(_)
                | Record::HeapChanges(_)
                | Record::Times(_) => unread.push(record),
                Record::StackUse(stack) => _ = contents.stacks.insert(stack.id, stack),
                Record::Module(module) => contents.modules.push(module),
                Record::Map(map) => contents.placements.push(map.placement),
                Record::Mark(mark) => contents.marks.push(mark),
                Record::Disabled(change) => contents.disabled.push(change),
                Record::Counter(counter) => {
                    // A baseline stores signed 64-bit numbers.
                    let total = counter.total.min(i64::MAX as u64);
                    contents.counters.insert(printable(&counter.name).into(), total);
                }
                Record::Summary(summary) => contents.summary = Some(summary),
                Record::Damaged => contents.damaged_chunks += 1,
            }
        }
        contents.damaged_chunks += u64::from(reader.has_remainder());
        Ok((contents, unread))
    }
}

/// Whether instrumentation was disabled during any part of the phase. Each of `changes` disables or
/// enables instrumentation, and the last change lasts until the end of the run.
fn was_disabled_in(changes: &[Disabled], phase: Phase, window: &Window) -> bool {
    let last = Moment { console: u64::MAX, marks: u64::MAX, ..Moment::default() };
    let ends = changes.iter().skip(1).map(|change| change.moment).chain([last]);
    let mut disabled = changes.iter().zip(ends).filter(|(change, _)| change.begins);
    disabled.any(|(it, end)| (window.phase_at(it.moment)..=window.phase_at(end)).contains(&phase))
}

pub fn open_recording(path: &Path) -> Result<Reader<File>, Error> {
    let file = File::open(path).map_err(Error::reading(path))?;
    Reader::open(file).map_err(|error| match error {
        OpenError::Io(reason) => Error::Read { path: path.into(), reason },
        OpenError::Version(found) => Error::later_version(path, found, VERSION),
        OpenError::DamagedHeader => Error::stored(path, "its header is damaged; record again"),
        OpenError::NotARecording => {
            Error::stored(path, "it is not a qperf recording; name the qperf.bin of a run folder")
        }
    })
}

fn read_log<T: Default>(
    path: Option<&Path>,
    read: impl FnOnce(BufReader<File>) -> io::Result<T>,
) -> Result<T, Error> {
    let Some(path) = path else { return Ok(T::default()) };
    File::open(path).and_then(|file| read(BufReader::new(file))).map_err(Error::reading(path))
}

/// Refuses a phase boundary at a function whose calls the plugin was not told to record.
fn check_marked(header: &Header, spec: &WindowSpec) -> Result<(), Error> {
    let marked = &header.settings.marked_functions;
    let boundaries = [(&spec.start, "--start-at", true), (&spec.stop, "--stop-at", false)];
    for (trigger, flag, is_start) in boundaries {
        if let Some(Trigger::Function(name)) = trigger
            && !marked.iter().any(|it| it.name == *name && (is_start || !it.once))
        {
            return Err(Error::Function(format!(
                "this run did not watch for {name:?}; record again with {flag}, or use a console marker"
            )));
        }
    }
    Ok(())
}
