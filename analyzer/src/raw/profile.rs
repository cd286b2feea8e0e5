//! Reads a recording, once. Its small records come first, because the marks among them decide the
//! phases, and then its samples, counts and spans.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::ops::Range;
use std::path::Path;

use qperf_format::Malformed;
use qperf_format::address::Placement;
use qperf_format::event::EventKind;
use qperf_format::recording::{
    Disabled, Header, Mark, Module, Moment, Reader, Record, Sample, Span, SpanKind, Summary, Task,
    Value,
};

use super::console::Console;
use super::counts::PhasedCounts;
use super::metrics::Metrics;
use super::places::Places;
use super::spans::{Clock, Spans};
use super::tally::{Context, Tally};
use super::timeline::MAX_TICKS;
use crate::support::{Error, printable};
use crate::window::{Phase, Trigger, Window, WindowScanner, WindowSpec};

/// Beyond this many events, their timelines share the room, which bounds memory and the page's size.
const FULL_TIMELINES: usize = 4;

/// The note on a sleep that lasted until the recording's end.
const NEVER_RESUMED: &str = "never resumed";

/// What to read. Samples lose their exact moments as they are added up, so all that goes by moment
/// is settled here and not by a query.
pub struct Reading<'a> {
    pub recording: &'a Path,
    pub console: Option<&'a Path>,
    pub window: WindowSpec,
    /// Samples from outside these seconds of host time are left out.
    pub seconds: Range<f64>,
    /// Whether to use the spans of this vCPU and this task. A query selects samples by itself.
    pub includes: &'a dyn Fn(Option<u32>, Option<&Task>) -> bool,
}

/// Its size follows the distinct stacks, not the samples.
pub struct RawProfile {
    pub header: Header,
    pub modules: Vec<Module>,
    pub placements: Vec<Placement>,
    pub marks: Vec<Mark>,
    pub summary: Option<Summary>,
    pub damaged_chunks: u64,
    pub window: Window,
    /// In a run of one phase, whether the plugin rested during a part of that.
    pub has_gap: bool,
    pub console: Console,
    /// The guest's own figures, from its counters and its console.
    pub metrics: Metrics,
    pub places: Places,
    /// One for each of the header's events.
    pub tallies: Vec<Tally>,
    /// Set for a run that has any.
    pub spans: Option<Spans>,
}

/// All of a recording's records. The large ones are still unread.
#[derive(Default)]
struct Contents {
    modules: Vec<Module>,
    placements: Vec<Placement>,
    marks: Vec<Mark>,
    rests: Vec<Disabled>,
    counters: BTreeMap<String, u64>,
    summary: Option<Summary>,
    damaged_chunks: u64,
    unread: Vec<Record>,
}

impl RawProfile {
    pub fn read(reading: Reading) -> Result<Self, Error> {
        let Reading { recording, console, ref window, ref seconds, .. } = reading;
        let file = File::open(recording).map_err(Error::reading(recording))?;
        let mut reader = Reader::open(file).map_err(|error| Error::opening(recording, error))?;
        let header = reader.header().clone();
        check_marked(&header, window)?;
        let Contents {
            modules,
            placements,
            marks,
            rests,
            counters,
            summary,
            damaged_chunks,
            mut unread,
        } = Contents::list(&mut reader).map_err(Error::reading(recording))?;

        let window = WindowScanner::scan(window.clone(), &marks, console)?;
        let mut metrics = read_log(console, |log| Metrics::read(log, &window.spec))?;
        metrics.add_counters(counters);

        let (events, only) = (&header.settings.events, header.settings.only);
        let max_ticks = MAX_TICKS * FULL_TIMELINES / events.len().max(FULL_TIMELINES);
        let tallies = (events.iter()).map(|event| {
            Tally::new(
                event.kind,
                max_ticks,
                event.has_counts.then(|| PhasedCounts::new(&window, only)),
            )
        });
        let console = read_log(console, Console::read)?;
        let spans = header.settings.timing.clone().map(|timing| {
            let clock =
                Clock::new(timing.instruction_shift.is_none(), &console, marks.len(), seconds);
            Spans::new(timing, clock)
        });
        let mut profile = Self {
            tallies: tallies.collect(),
            has_gap: only.is_some_and(|phase| reach_into(&rests, phase, &window)),
            spans,
            console,
            places: Places::default(),
            header,
            modules,
            placements,
            marks,
            summary,
            damaged_chunks,
            window,
            metrics,
        };
        // A sleep is divided among the phases, so their times must be known first.
        unread.sort_by_key(|record| !matches!(record, Record::Times(_)));
        for record in unread {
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
                if let Some(phased) = &mut self.tallies[usize::from(counts.event)].counts {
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

    /// Makes a sample of `off-cpu` for each phase that the sleep reaches into.
    fn add_sleep(&mut self, span: &Span, phase: Phase) -> Option<()> {
        let event =
            self.header.settings.events.iter().position(|it| it.kind == EventKind::OffCpu)? as u8;
        span.sample.stack.first()?;
        let time = span.start_nanos..span.start_nanos.saturating_add(span.elapsed_nanos);
        let parts =
            Vec::from_iter(self.spans.as_ref()?.clock.divide(time, (phase, span.sample.moment)));
        let note = if span.is_unfinished { NEVER_RESUMED } else { "" };
        let mut sample = Sample { note: note.into(), ..span.sample.clone() };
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
            self.tallies[usize::from(value.event)].add(sample, value.weight, context, stack, line);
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
                Record::Disabled(rest) => contents.rests.push(rest),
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

/// Whether any rest lasted into the phase. The last may have no end.
fn reach_into(rests: &[Disabled], phase: Phase, window: &Window) -> bool {
    let last = Moment { console: u64::MAX, marks: u64::MAX, ..Moment::default() };
    let ends = rests.iter().skip(1).map(|rest| rest.moment).chain([last]);
    let mut spans = rests.iter().zip(ends).filter(|(rest, _)| rest.begins);
    spans.any(|(rest, end)| (window.phase_at(rest.moment)..=window.phase_at(end)).contains(&phase))
}

fn read_log<T: Default>(
    path: Option<&Path>,
    read: impl FnOnce(BufReader<File>) -> io::Result<T>,
) -> Result<T, Error> {
    let Some(path) = path else { return Ok(T::default()) };
    File::open(path).and_then(|file| read(BufReader::new(file))).map_err(Error::reading(path))
}

/// A function's entries are in a recording only if they were asked for at the time.
fn check_marked(header: &Header, spec: &WindowSpec) -> Result<(), Error> {
    let marked = &header.settings.marked_functions;
    for (trigger, flag, is_start) in
        [(&spec.start, "--start-at", true), (&spec.stop, "--stop-at", false)]
    {
        if let Some(Trigger::Function(name)) = trigger
            && !marked.iter().any(|it| it.name == *name && (is_start || !it.once))
        {
            return Err(Error::Function(format!(
                "this run did not watch for {name:?}; record again with {flag}, or cut it at console text"
            )));
        }
    }
    Ok(())
}
