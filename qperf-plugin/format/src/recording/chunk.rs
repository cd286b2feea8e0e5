//! The framing around each part of a recording.

use super::{Header, MAGIC, VERSION};
use crate::bytes::Encoder;

/// A kind, a length and a checksum.
pub(super) const FRAME_LENGTH: usize = 9;
/// Far above what the plugin writes, and low enough for a damaged length to be harmless.
pub(super) const MAX_PAYLOAD: usize = 16 << 20;

pub(super) const HEADER: u8 = 1;
pub(super) const SAMPLES: u8 = 2;
pub(super) const EVENT: u8 = 3;
pub(super) const COUNTER: u8 = 4;

/// Framed bytes, ready to be appended to a recording.
pub struct Chunk(Vec<u8>);

impl Chunk {
    pub(super) fn new(kind: u8, payload: &[u8]) -> Self {
        let length = (payload.len() as u32).to_le_bytes();
        Self([&[kind][..], &length, &checksum(kind, payload).to_le_bytes(), payload].concat())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

/// The first bytes of a recording.
pub fn file_header(header: &Header) -> Vec<u8> {
    let mut out = Encoder::default();
    header.settings.encode(&mut out);
    out.unsigned(header.plugin_api);
    [MAGIC, &VERSION.to_le_bytes()[..], Chunk::new(HEADER, &out.0).bytes()].concat()
}

/// 32-bit FNV-1a.
pub(super) fn checksum(kind: u8, payload: &[u8]) -> u32 {
    let step = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    payload.iter().fold(step(0x811c_9dc5, &kind), step)
}
