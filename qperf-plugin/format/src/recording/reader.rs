//! Reads a recording record by record, even while the plugin is still writing it.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use super::chunk::{self, ENVELOPE_LENGTH, Envelope, MAX_PAYLOAD};
use super::counts::Counts;
use super::header::{Header, MAGIC, VERSION};
use super::memory::HeapChanges;
use super::path_counts::PathCounts;
use super::paths::Paths;
use super::records::{Record, Unread};
use super::sample_codec::{LAYOUT, SampleDecoder};
use super::span::SpanDecoder;
use super::times::Times;
use super::version1;
use crate::wire::{Decoder, Malformed, Wire};

#[derive(Debug)]
pub enum OpenError {
    Io(io::Error),
    NotARecording,
    /// The recording has this version, which this release does not know.
    Version(u32),
    DamagedHeader,
}

impl From<io::Error> for OpenError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// Reads a recording. Samples, counts and spans are nearly all of it, and are decoded only on
/// request. So a caller can find the phase boundaries first, and still decode each sample only
/// once.
pub struct Reader<R> {
    chunks: Chunks<R>,
    header: Header,
    is_version_1: bool,
    /// The records still to give out for the modules that a version 1 header lists.
    pending: std::vec::IntoIter<Record>,
}

impl<R: Read + Seek> Reader<R> {
    pub fn open(input: R) -> Result<Self, OpenError> {
        let mut chunks = Chunks::new(input)?;
        let start = chunks.take::<12>()?.filter(|start| start.starts_with(MAGIC));
        let [.., v0, v1, v2, v3] = start.ok_or(OpenError::NotARecording)?;
        let version = u32::from_le_bytes([v0, v1, v2, v3]);
        if !(1..=VERSION).contains(&version) {
            return Err(OpenError::Version(version));
        }
        let first = chunks.next()?.filter(|first| first.envelope.kind == chunk::HEADER);
        let payload = chunks.payload(first.ok_or(OpenError::DamagedHeader)?)?;
        let decoded = payload.and_then(|mut input| match version {
            1 => version1::decode_header(&mut input),
            _ => Ok((Header::get(&mut input)?, Vec::new())),
        });
        let (header, pending) = decoded.map_err(|Malformed| OpenError::DamagedHeader)?;
        Ok(Self { chunks, header, is_version_1: version == 1, pending: pending.into_iter() })
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The next whole record. After `None`, a later call finds what was appended in between.
    pub fn next_record(&mut self) -> io::Result<Option<Record>> {
        if let Some(record) = self.pending.next() {
            return Ok(Some(record));
        }
        while let Some(chunk) = self.chunks.next()? {
            let record = match chunk.envelope.kind {
                chunk::SAMPLES => Ok(Some(Record::Samples(chunk))),
                _ if self.is_version_1 => (self.chunks.payload(chunk)?)
                    .and_then(|mut input| version1::decode_record(chunk, &mut input).map(Some)),
                chunk::COUNTS => Ok(Some(Record::Counts(chunk))),
                chunk::PATHS => Ok(Some(Record::Paths(chunk))),
                chunk::PATH_COUNTS => Ok(Some(Record::PathCounts(chunk))),
                chunk::SPANS => Ok(Some(Record::Spans(chunk))),
                chunk::TIMES => Ok(Some(Record::Times(chunk))),
                chunk::HEAP_CHANGES => Ok(Some(Record::HeapChanges(chunk))),
                kind => {
                    self.chunks.payload(chunk)?.and_then(|mut it| Record::decode(kind, &mut it))
                }
            };
            if let Some(record) = record.unwrap_or(Some(Record::Damaged)) {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    pub fn samples(&mut self, chunk: Unread) -> io::Result<Result<SampleDecoder<'_>, Malformed>> {
        let layout = if self.is_version_1 { version1::SAMPLE_LAYOUT } else { LAYOUT };
        let events = &self.header.settings.events;
        Ok(self.chunks.payload(chunk)?.map(|input| SampleDecoder::new(input.0, layout, events)))
    }

    pub fn counts(&mut self, chunk: Unread) -> io::Result<Result<Counts, Malformed>> {
        let counts = self.chunks.payload(chunk)?.and_then(|mut input| match self.is_version_1 {
            true => version1::decode_counts(&mut input),
            false => Counts::decode(input.unsigned()?, &mut input),
        });
        let has_event = |it: &Counts| usize::from(it.event) < self.header.settings.events.len();
        Ok(counts.ok().filter(has_event).ok_or(Malformed))
    }

    pub fn paths(&mut self, chunk: Unread) -> io::Result<Result<Paths, Malformed>> {
        Ok(self.chunks.payload(chunk)?.and_then(|mut input| Paths::decode(&mut input)))
    }

    pub fn heap_changes(&mut self, chunk: Unread) -> io::Result<Result<HeapChanges, Malformed>> {
        Ok(self.chunks.payload(chunk)?.and_then(|mut input| HeapChanges::decode(&mut input)))
    }

    pub fn path_counts(&mut self, chunk: Unread) -> io::Result<Result<PathCounts, Malformed>> {
        let counts = self.chunks.payload(chunk)?.and_then(|mut it| PathCounts::decode(&mut it));
        let has_event = |it: &PathCounts| usize::from(it.event) < self.header.settings.events.len();
        Ok(counts.ok().filter(has_event).ok_or(Malformed))
    }

    pub fn spans(&mut self, chunk: Unread) -> io::Result<Result<SpanDecoder<'_>, Malformed>> {
        Ok(self.chunks.payload(chunk)?.map(SpanDecoder::new))
    }

    pub fn times(&mut self, chunk: Unread) -> io::Result<Result<Times, Malformed>> {
        Ok(self.chunks.payload(chunk)?.and_then(|mut input| Times::decode(&mut input)))
    }

    /// The offset in the file just past the last whole chunk that was read or skipped.
    pub fn position(&self) -> u64 {
        self.chunks.next_start
    }

    /// Whether bytes follow the last whole chunk, once `next_record` has given `None`.
    pub fn has_remainder(&self) -> bool {
        self.chunks.has_remainder
    }
}

/// Reads the file as a sequence of chunks.
struct Chunks<R> {
    input: BufReader<R>,
    /// The position of `input` in the file.
    cursor: u64,
    /// The file's length when it was last checked.
    length: u64,
    next_start: u64,
    has_remainder: bool,
    payload: Vec<u8>,
}

impl<R: Read + Seek> Chunks<R> {
    fn new(mut input: R) -> io::Result<Self> {
        let length = input.seek(SeekFrom::End(0))?;
        let (input, payload) = (BufReader::new(input), Vec::new());
        Ok(Self { input, cursor: length, length, next_start: 0, has_remainder: false, payload })
    }

    /// The next chunk, if all of it is there.
    fn next(&mut self) -> io::Result<Option<Unread>> {
        let start = self.next_start;
        if let Some(envelope) = self.take::<ENVELOPE_LENGTH>()?.map(Envelope::decode) {
            let (position, end) = (self.next_start, self.next_start + u64::from(envelope.length));
            if envelope.length <= MAX_PAYLOAD && self.reaches(end)? {
                self.next_start = end;
                return Ok(Some(Unread { envelope, position }));
            }
        }
        // The file can shrink, because on a full disk the plugin truncates a chunk that did not
        // fit. So the length is checked again next time.
        (self.has_remainder, self.next_start, self.length) = (self.length > start, start, start);
        Ok(None)
    }

    fn payload(&mut self, chunk: Unread) -> io::Result<Result<Decoder<'_>, Malformed>> {
        let mut payload = std::mem::take(&mut self.payload);
        payload.resize(chunk.envelope.length as usize, 0);
        self.read_at(chunk.position, &mut payload)?;
        self.payload = payload;
        let is_sound = chunk.envelope.has_checksum_of(&self.payload);
        Ok(is_sound.then_some(Decoder(&self.payload)).ok_or(Malformed))
    }

    /// The next bytes, if the file has them yet.
    fn take<const N: usize>(&mut self) -> io::Result<Option<[u8; N]>> {
        let (mut bytes, end) = ([0; N], self.next_start + N as u64);
        if !self.reaches(end)? {
            return Ok(None);
        }
        self.read_at(self.next_start, &mut bytes)?;
        self.next_start = end;
        Ok(Some(bytes))
    }

    fn reaches(&mut self, end: u64) -> io::Result<bool> {
        if self.length < end {
            self.length = self.input.seek(SeekFrom::End(0))?;
            self.cursor = self.length;
        }
        Ok(self.length >= end)
    }

    fn read_at(&mut self, position: u64, buffer: &mut [u8]) -> io::Result<()> {
        // A relative seek keeps what is buffered.
        self.input.seek_relative(position.wrapping_sub(self.cursor).cast_signed())?;
        self.cursor = position + buffer.len() as u64;
        self.input.read_exact(buffer)
    }
}
