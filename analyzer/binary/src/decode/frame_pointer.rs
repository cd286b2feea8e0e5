//! Whether a function keeps a frame pointer.

use std::ops::Range;

use super::effect::Effect;
use super::isa::decoder;
use super::listing::Listing;
use crate::files::Binary;

const PROLOGUE_BYTES: u64 = 64;

/// Whether the prologue of `function` sets the frame pointer from the stack pointer.
pub fn sets_frame_pointer(binary: &Binary, function: &Range<u64>) -> bool {
    let (arch, start) = (binary.arch(), function.start);
    let prologue = binary.code(start..function.end.min(start.saturating_add(PROLOGUE_BYTES)));
    let mut listing = Listing::default();
    listing.decode(decoder(arch), start, prologue.unwrap_or_default(), &[]);
    let mut effects = (0..listing.instructions.len()).flat_map(|index| listing.effects(index));
    effects.any(|effect| match *effect {
        Effect::Add { to, from, .. } => to == arch.fp && from == arch.sp,
        _ => false,
    })
}
