//! A chunk is one record as it is stored: an envelope with its kind, its length and a checksum, and
//! then its payload.

use crate::bytes::Encoder;

pub(super) const ENVELOPE_LENGTH: usize = 9;
/// The most bytes in a payload. The plugin writes far fewer, and the limit bounds a damaged length.
pub(super) const MAX_PAYLOAD: u32 = 16 << 20;

// A new kind takes the next number. Readers skip the kinds that they do not know.
pub(super) const HEADER: u8 = 1;
pub(super) const SAMPLES: u8 = 2;
pub(super) const MODULE: u8 = 3;
pub(super) const COUNTER: u8 = 4;
pub(super) const MAP: u8 = 5;
pub(super) const MARK: u8 = 6;
pub(super) const COUNTS: u8 = 7;
pub(super) const SUMMARY: u8 = 8;
pub(super) const SPANS: u8 = 9;
pub(super) const TIMES: u8 = 10;
pub(super) const DISABLED: u8 = 11;
/// Overwrites a record that the plugin has discarded.
const VOID: u8 = 12;
pub(super) const PATHS: u8 = 13;
pub(super) const PATH_COUNTS: u8 = 14;
pub(super) const STACK_USE: u8 = 15;
pub(super) const HEAP_CHANGES: u8 = 16;

/// A record in its envelope, ready to be appended to a recording.
pub struct Chunk(Vec<u8>);

impl Chunk {
    pub(super) fn new(kind: u8, payload: &[u8]) -> Self {
        let length = (payload.len() as u32).to_le_bytes();
        Self([&[kind][..], &length, &checksum(kind, payload).to_le_bytes(), payload].concat())
    }

    pub(super) fn encode(kind: u8, fields: impl FnOnce(&mut Encoder)) -> Self {
        let mut out = Encoder::default();
        fields(&mut out);
        Self::new(kind, &out.0)
    }

    /// A chunk that readers skip, to overwrite one that has this many bytes.
    pub fn void(length: usize) -> Self {
        Self::new(VOID, &vec![0; length - ENVELOPE_LENGTH])
    }

    pub fn holds_samples_or_counts(&self) -> bool {
        matches!(self.0[0], SAMPLES | COUNTS | PATH_COUNTS)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

/// The header of a chunk, which precedes its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Envelope {
    pub kind: u8,
    pub length: u32,
    checksum: u32,
}

impl Envelope {
    pub fn decode([kind, l0, l1, l2, l3, checksum @ ..]: [u8; ENVELOPE_LENGTH]) -> Self {
        let length = u32::from_le_bytes([l0, l1, l2, l3]);
        Self { kind, length, checksum: u32::from_le_bytes(checksum) }
    }

    pub fn has_checksum_of(self, payload: &[u8]) -> bool {
        checksum(self.kind, payload) == self.checksum
    }
}

/// 32-bit FNV-1a.
fn checksum(kind: u8, payload: &[u8]) -> u32 {
    let step = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    payload.iter().fold(step(0x811c_9dc5, &kind), step)
}
