//! Reads a recording chunk by chunk, also one that is still being written.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};

use super::chunk::{self, FRAME_LENGTH, MAX_PAYLOAD};
use super::{Counter, Event, MAGIC, SampleDecoder, VERSION};
use crate::bytes::{Decoder, Malformed};
use crate::settings::Settings;

#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    pub settings: Settings,
    /// The version of the plugin API that QEMU offered.
    pub plugin_api: u32,
}

#[derive(Debug)]
pub enum OpenError {
    Io(io::Error),
    NotARecording,
    /// It has this version, which is not one that this release knows.
    Version(u32),
    DamagedHeader,
}

impl From<io::Error> for OpenError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

pub enum Record<'a> {
    Samples(SampleDecoder<'a>),
    Event(Event),
    /// A chunk whose checksum or content is wrong. The next may be sound.
    Damaged,
}

pub struct Reader<R> {
    input: R,
    header: Header,
    /// Where the next chunk starts.
    position: u64,
    payload: Vec<u8>,
    counters: BTreeMap<String, u64>,
}

impl<R: Read + Seek> Reader<R> {
    pub fn open(mut input: R) -> Result<Self, OpenError> {
        let (mut magic, mut version) = ([0; 8], [0; 4]);
        if !fill(&mut input, &mut magic)? || magic != *MAGIC || !fill(&mut input, &mut version)? {
            return Err(OpenError::NotARecording);
        }
        let version = u32::from_le_bytes(version);
        if version != VERSION {
            return Err(OpenError::Version(version));
        }
        let mut payload = Vec::new();
        let header = match read_chunk(&mut input, &mut payload)? {
            Some(Ok(chunk::HEADER)) => decode_header(&payload),
            _ => Err(Malformed),
        };
        let header = header.map_err(|Malformed| OpenError::DamagedHeader)?;
        Ok(Self {
            position: input.stream_position()?,
            input,
            header,
            payload,
            counters: BTreeMap::new(),
        })
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The next whole chunk. After `None`, a later call finds what was appended in between.
    pub fn next_record(&mut self) -> io::Result<Option<Record<'_>>> {
        let kind = loop {
            let Some(kind) = read_chunk(&mut self.input, &mut self.payload)? else {
                self.input.seek(SeekFrom::Start(self.position))?;
                return Ok(None);
            };
            self.position += (FRAME_LENGTH + self.payload.len()) as u64;
            match (kind == Ok(chunk::COUNTER)).then(|| Counter::decode(&self.payload)) {
                Some(Ok(Counter { name, total })) => self.counters.insert(name, total),
                _ => break kind,
            };
        };
        Ok(Some(match kind {
            Ok(chunk::SAMPLES) => Record::Samples(SampleDecoder::new(&self.payload)),
            Ok(chunk::EVENT) => Event::decode(&self.payload).map_or(Record::Damaged, Record::Event),
            _ => Record::Damaged,
        }))
    }

    /// The guest's counters, as far as the file was read. Each later total replaces the last.
    pub fn counters(&self) -> &BTreeMap<String, u64> {
        &self.counters
    }

    /// How many bytes of the file were read as whole chunks.
    pub fn position(&self) -> u64 {
        self.position
    }
}

fn decode_header(payload: &[u8]) -> Result<Header, Malformed> {
    let mut input = Decoder(payload);
    Ok(Header { settings: Settings::decode(&mut input)?, plugin_api: input.unsigned()? })
}

/// The chunk's kind, or `None` if no whole chunk is there.
fn read_chunk(
    input: &mut impl Read,
    payload: &mut Vec<u8>,
) -> io::Result<Option<Result<u8, Malformed>>> {
    let mut frame = [0; FRAME_LENGTH];
    if !fill(input, &mut frame)? {
        return Ok(None);
    }
    let [kind, l0, l1, l2, l3, checksum @ ..] = frame;
    let length = u32::from_le_bytes([l0, l1, l2, l3]) as usize;
    if length > MAX_PAYLOAD {
        return Ok(None);
    }
    payload.resize(length, 0);
    let is_whole = fill(input, payload)?;
    let is_sound = || chunk::checksum(kind, payload) == u32::from_le_bytes(checksum);
    Ok(is_whole.then(|| is_sound().then_some(kind).ok_or(Malformed)))
}

/// Whether there was enough input to fill the buffer.
fn fill(input: &mut impl Read, buffer: &mut [u8]) -> io::Result<bool> {
    match input.read_exact(buffer) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(false),
        result => result.map(|()| true),
    }
}
