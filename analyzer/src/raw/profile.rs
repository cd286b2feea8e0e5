//! Reads a recording into a [`RawProfile`]. The small records are read first, because the marks
//! among them decide the phases. The samples, counts and spans are then added up by phase.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::ops::Range;
use std::path::Path;

use qperf_format::Malformed;
use qperf_format::address::Placement;
use qperf_format::event::EventKind;
use qperf_format::recording::{
    Disabled, Header, Mark, MarkKind, Module, Moment, Reader, Record, Sample, Span, SpanKind,
    Summary, Task, Value,
};

use super::console::Console;
use super::counts::PhasedCounts;
use super::metrics::Metrics;
use super::places::Places;
use super::samples::{Context, EventSamples};
use super::spans::{Clock, Spans};
use super::timeline::MAX_TICKS;
use crate::support::{Error, printable};
use crate::window::{Phase, Trigger, Window, WindowScanner, WindowSpec};

/// A run with more events divides this many timelines' ticks among them, to bound memory and page size.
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
    /// Whether to use the spans of this vCPU and this task. A query selects samples by itself.
    pub includes: &'a dyn Fn(Option<u32>, Option<&Task>) -> bool,
}

/// A recording with equal samples added up, so memory grows with distinct stacks and not with samples.
pub struct RawProfile {
    pub header: Header,
    pub modules: Vec<Module>,
    pub placements: Vec<Placement>,
    pub marks: Vec<Mark>,
    pub summary: Option<Summary>,
    pub damaged_chunks: u64,
    pub window: Window,
    /// Under `--only`, whether instrumentation was disabled during a part of the wanted phase.
    pub has_gap: bool,
    pub console: Console,
    /// The guest's own figures, from its counters and its console.
    pub metrics: Metrics,
    pub places: Places,
    /// The samples of each of the header's events.
    pub samples: Vec<EventSamples>,
    /// The timed calls, locks, time slices and traps, if the run timed anything.
    pub spans: Option<Spans>,
}

/// A recording's small records, and the positions of the large records that are still unread.
#[derive(Default)]
struct Contents {
    modules: Vec<Module>,
    placements: Vec<Placement>,
    marks: Vec<Mark>,
    disabled: Vec<Disabled>,
    counters: BTreeMap<String, u64>,
    summary: Option<Summary>,
    damaged_chunks: u64,
    unread: Vec<Record>,
}

impl RawProfile {
    pub fn read(reading: Reading) -> Result<Self, Error> {
        let Reading { recording, console, ref window, ref seconds, .. } = reading;
        let mut reader = open_recording(recording)?;
        let header = reader.header().clone();
        check_marked(&header, window)?;
        let mut contents = Contents::list(&mut reader).map_err(Error::reading(recording))?;

        let window = WindowScanner::scan(window.clone(), &contents.marks, console)?;
        let mut metrics = read_log(console, |log| Metrics::read(log, &window.spec))?;
        metrics.add_counters(contents.counters);

        let (events, only) = (&header.settings.events, header.settings.only);
        let max_ticks = MAX_TICKS * FULL_TIMELINES / events.len().max(FULL_TIMELINES);
        let samples = events.iter().map(|event| {
            let counts = event.has_counts.then(|| PhasedCounts::new(&window, only));
            EventSamples::new(event.kind, max_ticks, counts)
        });
        let console = read_log(console, Console::read)?;
        let spans = header.settings.timing.clone().map(|timing| {
            let is_host_time = timing.instruction_shift.is_none();
            Spans::new(timing, Clock::new(is_host_time, &console, contents.marks.len(), seconds))
        });
        let mut profile = Self {
            samples: samples.collect(),
            has_gap: only.is_some_and(|phase| was_disabled_in(&contents.disabled, phase, &window)),
            spans,
            console,
            places: Places::default(),
            header,
            modules: contents.modules,
            placements: contents.placements,
            marks: contents.marks,
            summary: contents.summary,
            damaged_chunks: contents.damaged_chunks,
            window,
            metrics,
        };
        // A sleep is divided among the phases, so their times must be known first.
        contents.unread.sort_by_key(|record| !matches!(record, Record::Times(_)));
        for record in contents.unread {
            let added = profile.add_record(record, &mut reader, &reading);
            profile.damaged_chunks += u64::from(added.map_err(Error::reading(recording))?.is_err());
        }
        Ok(profile)
    }

    /// Whether no sample was lost.
    pub fn is_whole(&self) -> bool {
        let lost_nothing = |summary: Summary| summary.dropped_samples == 0 && summary.faults == 0;
        self.damaged_chunks == 0 && self.summary.is_some_and(lost_nothing)
    }

    /// The marks that the guest made with a name, which are shown on timelines.
    pub fn named_marks(&self) -> impl Iterator<Item = &Mark> {
        self.marks.iter().filter(|mark| mark.kind == MarkKind::Named)
    }

    /// The inner error means that the record is damaged, which loses only that record.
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
                        self.add_sample(sample, self.window.phase_at(sample.moment));
                    }
                }
                Ok(())
            }),
            Record::Counts(chunk) => reader.counts(chunk)?.map(|counts| {
                if let Some(phased) = &mut self.samples[usize::from(counts.event)].counts {
                    phased.add(&counts, &mut self.places);
                }
            }),
            Record::Times(chunk) => reader.times(chunk)?.map(|times| {
                if let Some(Spans { clock, .. }) = &mut self.spans {
                    times.0.into_iter().for_each(|it| clock.add(it, &self.window, &self.console));
                }
            }),
            Record::Spans(chunk) => reader.spans(chunk)?.and_then(|mut decoder| {
                while let Some(span @ Span { sample, .. }) = decoder.next_span()? {
                    let phase = self.window.phase_at(sample.moment);
                    if span.kind == SpanKind::Sleep {
                        self.add_sleep(span, phase);
                    } else if let Some(spans) = &mut self.spans
                        && is_in_time(sample)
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

    /// Makes an `off-cpu` sample for each phase that the sleep overlaps. `None` means that there is
    /// none.
    fn add_sleep(&mut self, span: &Span, phase: Phase) -> Option<()> {
        let event =
            self.header.settings.events.iter().position(|it| it.kind == EventKind::OffCpu)? as u8;
        span.sample.stack.first()?;
        let time = span.start_nanos..span.start_nanos.saturating_add(span.elapsed_nanos);
        let parts =
            Vec::from_iter(self.spans.as_ref()?.clock.divide(time, (phase, span.sample.moment)));
        let label = if span.is_unfinished { NEVER_RESUMED } else { "" };
        let mut sample = Sample { label: label.into(), ..span.sample.clone() };
        for (phase, moment, weight) in parts {
            (sample.moment, sample.values) = (moment, vec![Value { event, weight }]);
            self.add_sample(&sample, phase);
        }
        Some(())
    }

    fn add_sample(&mut self, sample: &Sample, phase: Phase) {
        if self.header.settings.only.is_some_and(|only| only != phase) {
            return;
        }
        let stack = self.places.stack(sample);
        let task = sample.task.as_ref().map(|task| self.places.task(task));
        let context = Context { phase, cpu: sample.cpu, mode: sample.mode, task };
        let line = self.console.line_at(sample.moment.console);
        for value in &sample.values {
            self.samples[usize::from(value.event)].add(sample, value.weight, context, stack, line);
        }
    }
}

impl Contents {
    fn list(reader: &mut Reader<File>) -> io::Result<Self> {
        let mut contents = Self::default();
        while let Some(record) = reader.next_record()? {
            match record {
                Record::Samples(_) | Record::Counts(_) | Record::Spans(_) | Record::Times(_) => {
                    contents.unread.push(record)
                }
                Record::Module(module) => contents.modules.push(module),
                Record::Map(map) => contents.placements.push(map.placement),
                Record::Mark(mark) => contents.marks.push(mark),
                Record::Disabled(change) => contents.disabled.push(change),
                Record::Counter(counter) => {
                    // A baseline holds signed 64-bit numbers.
                    let total = counter.total.min(i64::MAX as u64);
                    contents.counters.insert(printable(&counter.name).into(), total);
                }
                Record::Summary(summary) => contents.summary = Some(summary),
                Record::Damaged => contents.damaged_chunks += 1,
            }
        }
        contents.damaged_chunks += u64::from(reader.has_remainder());
        Ok(contents)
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
    Reader::open(file).map_err(|error| Error::opening(path, error))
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
    for (trigger, flag, is_start) in
        [(&spec.start, "--start-at", true), (&spec.stop, "--stop-at", false)]
    {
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
