//! Recognizes a call by its address alone.

use super::effect::Flow;
use super::isa::{decoder, thumb_decoder};
use crate::files::Binary;

const LONGEST_INSTRUCTION: u64 = 15;

/// Whether the instruction that starts at this address is a call, in any of its instruction sets.
pub fn is_call(binary: &Binary, address: u64) -> bool {
    let code = code_from(binary, address);
    let decoders = [Some(decoder(binary.arch())), binary.arch().thumb.map(|_| thumb_decoder())];
    decoders.into_iter().flatten().any(|decoder| {
        let decoded = code.and_then(|code| decoder(code, address, &mut Vec::new()));
        matches!(decoded, Some((_, Flow::Call(_))))
    })
}

/// Enough of the code at this address for any one instruction.
pub(super) fn code_from(binary: &Binary, address: u64) -> Option<&[u8]> {
    let mut lengths = (1..=LONGEST_INSTRUCTION).rev();
    lengths.find_map(|length| binary.code(address..address.saturating_add(length)))
}
