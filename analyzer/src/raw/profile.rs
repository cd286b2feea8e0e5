//! Reads a recording, once. Its small records come first, because the marks among them decide the
//! phases, and then its samples and counts.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::ops::Range;
use std::path::Path;

use qperf_format::Malformed;
use qperf_format::address::Placement;
use qperf_format::recording::{Header, Mark, Module, Reader, Record, Sample, Summary};

use super::console::Console;
use super::counts::PhasedCounts;
use super::metrics::Metrics;
use super::places::Places;
use super::tally::{Context, Tally};
use super::timeline::MAX_TICKS;
use crate::support::{Error, printable};
use crate::window::{Trigger, Window, WindowScanner, WindowSpec};

/// Beyond this many events, their timelines share the room, which bounds memory and the page's size.
const FULL_TIMELINES: usize = 4;

/// What to read. Samples lose their exact moments as they are added up, so all that goes by moment
/// is settled here and not by a query.
pub struct Reading<'a> {
    pub recording: &'a Path,
    pub console: Option<&'a Path>,
    pub window: WindowSpec,
    /// Samples from outside these seconds of host time are left out.
    pub seconds: Range<f64>,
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
    pub console: Console,
    /// The guest's own figures, from its counters and its console.
    pub metrics: Metrics,
    pub places: Places,
    /// One for each of the header's events.
    pub tallies: Vec<Tally>,
}

/// All of a recording's records. Those with samples or counts are still unread.
#[derive(Default)]
struct Contents {
    modules: Vec<Module>,
    placements: Vec<Placement>,
    marks: Vec<Mark>,
    counters: BTreeMap<String, u64>,
    summary: Option<Summary>,
    damaged_chunks: u64,
    unread: Vec<Record>,
}

impl RawProfile {
    pub fn read(Reading { recording, console, window, seconds }: Reading) -> Result<Self, Error> {
        let file = File::open(recording).map_err(Error::reading(recording))?;
        let mut reader = Reader::open(file).map_err(|error| Error::opening(recording, error))?;
        let header = reader.header().clone();
        check_marked(&header, &window)?;
        let Contents { modules, placements, marks, counters, summary, damaged_chunks, unread } =
            Contents::list(&mut reader).map_err(Error::reading(recording))?;

        let window = WindowScanner::scan(window, &marks, console)?;
        let mut metrics = read_log(console, |log| Metrics::read(log, &window.spec))?;
        metrics.add_counters(counters);

        let events = &header.settings.events;
        let max_ticks = MAX_TICKS * FULL_TIMELINES / events.len().max(FULL_TIMELINES);
        let tallies = (events.iter()).map(|event| {
            Tally::new(max_ticks, event.has_counts.then(|| PhasedCounts::new(&window)))
        });
        let mut profile = Self {
            tallies: tallies.collect(),
            console: read_log(console, Console::read)?,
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
        for record in unread {
            let added = profile.add_record(record, &mut reader, &seconds);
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
        seconds: &Range<f64>,
    ) -> io::Result<Result<(), Malformed>> {
        Ok(match record {
            Record::Samples(chunk) => reader.samples(chunk)?.and_then(|mut decoder| {
                while let Some(sample) = decoder.next_sample()? {
                    if seconds.contains(&(sample.moment.micros as f64 / 1e6)) {
                        self.add_sample(sample);
                    }
                }
                Ok(())
            }),
            Record::Counts(chunk) => reader.counts(chunk)?.map(|counts| {
                if let Some(phased) = &mut self.tallies[usize::from(counts.event)].counts {
                    phased.add(&counts, &mut self.places);
                }
            }),
            _ => Ok(()),
        })
    }

    fn add_sample(&mut self, sample: &Sample) {
        let (phase, stack) = (self.window.phase_at(sample.moment), self.places.stack(sample));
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
                Record::Samples(_) | Record::Counts(_) => contents.unread.push(record),
                Record::Module(module) => contents.modules.push(module),
                Record::Map(map) => contents.placements.push(map.placement),
                Record::Mark(mark) => contents.marks.push(mark),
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
