//! Recognizes a call by its address alone.

use super::effect::Flow;
use super::isa::decoder;
use crate::files::Binary;

const LONGEST_INSTRUCTION: u64 = 15;

/// Whether the instruction that starts at this address is a call.
pub fn is_call(binary: &Binary, address: u64) -> bool {
    let mut lengths = (1..=LONGEST_INSTRUCTION).rev();
    let code = lengths.find_map(|length| binary.code(address..address.saturating_add(length)));
    let decoded = code.and_then(|code| decoder(binary.arch())(code, address, &mut Vec::new()));
    matches!(decoded, Some((_, Flow::Call(_))))
}
