//! Makes a recording out of a part of another, such as what lies between one `start` and its `stop`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use qperf_analyzer::internal::run::open_recording;
use qperf_analyzer::internal::text::write_and_rename;
use qperf_format::recording::{Counter, Record, Sample, SampleEncoder, SpanEncoder, Summary};

use crate::error::Error;

/// The run's totals at one point: the plugin's summary, and the guest's counters by name.
type Totals = (Summary, BTreeMap<String, u64>);

/// Copies the records that start within the range `bytes` of `source`, less the samples that `is_kept`
/// rejects. Unless the range starts at 0, time counts from its first record. `target` may be `source`.
pub fn write(
    source: &Path,
    bytes: Range<u64>,
    is_kept: impl Fn(&Sample) -> bool,
    target: &Path,
) -> Result<(), Error> {
    let write = |file: &mut File| copy(source, bytes, is_kept, &mut BufWriter::new(file));
    let replace = || write_and_rename(target, source.metadata()?.permissions(), write);
    replace().map_err(Error::file("write", target))
}

fn copy(
    source: &Path,
    bytes: Range<u64>,
    is_kept: impl Fn(&Sample) -> bool,
    out: &mut impl Write,
) -> io::Result<()> {
    let damaged = || io::Error::other(format!("{} is damaged", source.display()));
    let mut reader = open_recording(source).map_err(io::Error::other)?;
    out.write_all(&reader.header().bytes())?;
    let mut origin = (bytes.start == 0).then_some(0);
    // The totals before the range, and at each summary in it.
    let (mut before, mut inside) = (Totals::default(), Vec::new());
    let (mut encoder, mut counters) = (SampleEncoder::default(), BTreeMap::new());
    while reader.position() < bytes.end {
        let is_inside = reader.position() >= bytes.start;
        let Some(record) = reader.next_record()? else { break };
        let mut since_origin = |micros: u64| micros.saturating_sub(*origin.get_or_insert(micros));
        match record {
            Record::Counter(Counter { name, total }) => _ = counters.insert(name, total),
            Record::Summary(summary) if is_inside => inside.push((summary, counters.clone())),
            Record::Summary(summary) => before = (summary, counters.clone()),
            Record::Samples(_)
            | Record::Counts(_)
            | Record::PathCounts(_)
            | Record::Spans(_)
            | Record::Times(_)
            | Record::Mark(_)
            | Record::Disabled(_)
            | Record::Damaged
                if !is_inside => {}
            Record::Samples(chunk) => {
                let mut samples = reader.samples(chunk)?.map_err(|_| damaged())?;
                while let Some(sample) = samples.next_sample().map_err(|_| damaged())? {
                    if is_kept(sample) {
                        let mut sample = sample.clone();
                        sample.moment.micros = since_origin(sample.moment.micros);
                        encoder.push(&sample);
                    }
                }
                encoder.take().map_or(Ok(()), |(chunk, _)| out.write_all(chunk.bytes()))?;
            }
            Record::Spans(chunk) => {
                let (mut spans, mut encoder) =
                    (reader.spans(chunk)?.map_err(|_| damaged())?, SpanEncoder::default());
                while let Some(mut span) = spans.next_span().map_err(|_| damaged())?.cloned() {
                    span.sample.moment.micros = since_origin(span.sample.moment.micros);
                    encoder.push(&span);
                }
                encoder.take().map_or(Ok(()), |(chunk, _)| out.write_all(chunk.bytes()))?;
            }
            Record::Times(chunk) => {
                let mut times = reader.times(chunk)?.map_err(|_| damaged())?;
                for (_, moment) in &mut times.0 {
                    moment.micros = since_origin(moment.micros);
                }
                out.write_all(times.chunk().bytes())?;
            }
            Record::Mark(mut mark) => {
                mark.moment.micros = since_origin(mark.moment.micros);
                out.write_all(mark.chunk().bytes())?;
            }
            Record::Disabled(disabled) => out.write_all(disabled.chunk().bytes())?,
            Record::Counts(chunk) => {
                out.write_all(reader.counts(chunk)?.map_err(|_| damaged())?.chunk().bytes())?;
            }
            Record::PathCounts(chunk) => {
                out.write_all(reader.path_counts(chunk)?.map_err(|_| damaged())?.chunk().bytes())?;
            }
            // Later records refer to paths, modules and mappings, so these are kept from before the range too.
            Record::Paths(chunk) => {
                out.write_all(reader.paths(chunk)?.map_err(|_| damaged())?.chunk().bytes())?
            }
            Record::Module(module) => out.write_all(module.chunk().bytes())?,
            Record::Map(map) => out.write_all(map.chunk().bytes())?,
            // A live run cannot have `--memory`.
            Record::HeapChanges(_) | Record::StackUse(_) => {}
            Record::Damaged => return Err(damaged()),
        }
    }
    // The plugin also writes a summary when sampling resumes. Counting from there leaves the pause out.
    if bytes.start > 0 && inside.len() > 1 {
        before = inside.remove(0);
    }
    let (before, counters_before) = before;
    for (name, total) in counters {
        let total = total.wrapping_sub(counters_before.get(&name).copied().unwrap_or(0));
        out.write_all(Counter { name, total }.chunk().bytes())?;
    }
    if let Some((mut summary, _)) = inside.pop() {
        summary.cpu_micros = summary.cpu_micros.saturating_sub(before.cpu_micros);
        summary.micros = summary.micros.saturating_sub(origin.unwrap_or(summary.micros));
        summary.instructions = summary.instructions.saturating_sub(before.instructions);
        summary.dropped_samples = summary.dropped_samples.saturating_sub(before.dropped_samples);
        summary.dropped_marks = summary.dropped_marks.saturating_sub(before.dropped_marks);
        summary.faults = summary.faults.saturating_sub(before.faults);
        out.write_all(summary.chunk().bytes())?;
    }
    out.flush()
}
