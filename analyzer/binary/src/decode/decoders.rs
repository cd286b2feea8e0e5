//! Picks the decoder for each address of a file, which may mix Arm code, Thumb code and data.

use std::ops::Range;

use qperf_format::arch::Arch;

use super::effect::{Decoder, Flow};
use super::isa::{decode_thumb, decoder};
use crate::files::{Binary, SymbolTable};

#[derive(Clone, Copy)]
pub struct Decoders<'a> {
    usual: Decoder,
    thumb: &'a [Range<u64>],
    data: &'a [Range<u64>],
}

impl<'a> Decoders<'a> {
    pub fn of(binary: &Binary, symbols: &'a SymbolTable) -> Self {
        let usual = decoder(binary.arch(), binary.has_zcm());
        Self { usual, thumb: &symbols.thumb, data: &symbols.data }
    }

    /// The decoders for code that has no symbols or attributes.
    pub fn plain(arch: &Arch) -> Self {
        Self { usual: decoder(arch, false), thumb: &[], data: &[] }
    }

    pub fn decoder_at(&self, address: u64) -> Decoder {
        if self.is_thumb(address) { decode_thumb } else { self.usual }
    }

    /// The length and the flow of the first instruction of `code`, which is at `address`.
    pub(crate) fn flow_at(&self, code: &[u8], address: u64) -> Option<(usize, Flow)> {
        self.decoder_at(address)(code, address, &mut Vec::new())
    }

    /// Whether the symbols say that the code at this address is Thumb.
    pub(crate) fn is_thumb(&self, address: u64) -> bool {
        range_at(self.thumb, address).is_some()
    }

    /// If the address is in data among the code, the end of that data.
    pub(crate) fn end_of_data(&self, address: u64) -> Option<u64> {
        range_at(self.data, address).map(|range| range.end)
    }
}

/// Whether the instruction at this address is a call, in any instruction set of the architecture.
pub fn is_call(binary: &Binary, address: u64) -> bool {
    let code = binary.code_from(address).unwrap_or_default();
    let is_call_for = |decoder: Decoder| {
        matches!(decoder(code, address, &mut Vec::new()), Some((_, Flow::Call(_))))
    };
    is_call_for(decoder(binary.arch(), false))
        || binary.arch().thumb.is_some() && is_call_for(decode_thumb)
}

/// The range that contains the address, among ranges that are sorted and disjoint.
pub fn range_at(sorted: &[Range<u64>], address: u64) -> Option<&Range<u64>> {
    let before = sorted.partition_point(|range| range.end <= address);
    sorted.get(before).filter(|range| range.start <= address)
}
