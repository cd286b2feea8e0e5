//! Whether a function keeps a frame pointer.

use std::ops::Range;

use super::effect::Effect;
use super::listing::Listing;
use super::reader::Reader;
use crate::files::{Binary, SymbolTable};

const PROLOGUE_BYTES: u64 = 64;

/// Whether the prologue of `function` sets the frame pointer from the stack pointer.
pub fn sets_frame_pointer(binary: &Binary, symbols: &SymbolTable, function: &Range<u64>) -> bool {
    let (arch, start) = (binary.arch(), function.start);
    let prologue = binary.code(start..function.end.min(start.saturating_add(PROLOGUE_BYTES)));
    let mut listing = Listing::default();
    listing.decode(Reader::of(binary, symbols), start, prologue.unwrap_or_default());
    let mut effects = (0..listing.instructions.len()).flat_map(|index| listing.effects(index));
    effects.any(|effect| match *effect {
        Effect::Add { to, from, .. } => {
            (to == arch.fp || Some(to) == arch.other_fp) && from == arch.sp
        }
        _ => false,
    })
}
