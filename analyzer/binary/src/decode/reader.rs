//! Which decoder the code at each address of a file needs.

use std::ops::Range;

use qperf_format::arch::Arch;

use super::effect::Decoder;
use super::isa::{decoder, thumb_decoder, zcm_decoder};
use crate::files::{Binary, SymbolTable};

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    usual: Decoder,
    thumb: &'a [Range<u64>],
    data: &'a [Range<u64>],
}

impl<'a> Reader<'a> {
    pub fn of(binary: &Binary, symbols: &'a SymbolTable) -> Self {
        let usual =
            if binary.has_zcm() { zcm_decoder(binary.arch()) } else { decoder(binary.arch()) };
        Self { usual, thumb: &symbols.thumb, data: &symbols.data }
    }

    /// For code of which nothing else is known.
    pub fn plain(arch: &Arch) -> Self {
        Self { usual: decoder(arch), thumb: &[], data: &[] }
    }

    pub fn decoder_at(&self, address: u64) -> Decoder {
        if self.is_thumb(address) { thumb_decoder() } else { self.usual }
    }

    /// Whether it is Thumb code in a file that may have Arm code too.
    pub(crate) fn is_thumb(&self, address: u64) -> bool {
        holding(self.thumb, address).is_some()
    }

    /// If there is data at the address, where it ends.
    pub(crate) fn end_of_data(&self, address: u64) -> Option<u64> {
        holding(self.data, address).map(|range| range.end)
    }
}

fn holding(sorted: &[Range<u64>], address: u64) -> Option<&Range<u64>> {
    sorted
        .get(sorted.partition_point(|range| range.end <= address))
        .filter(|it| it.start <= address)
}
