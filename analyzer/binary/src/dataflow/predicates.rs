//! Finds the instructions of 32-bit Arm that have a condition. Such an instruction runs, and is counted,
//! even when its condition fails, so no way through the function leads around it.

use std::collections::BTreeMap;

use qperf_format::arch::ArchId;

use crate::decode::{Decoders, Flow, Listing};
use crate::files::{Binary, SymbolTable};

/// The condition field of an Arm instruction that always takes effect.
const ALWAYS: u8 = 0xe;

/// Gives each such instruction the flow that it has when its condition fails, or makes it a branch.
/// Returns, by address, the flow that each has when its condition holds.
pub fn separate(
    binary: &Binary,
    symbols: &SymbolTable,
    listing: &mut Listing,
) -> BTreeMap<u64, Flow> {
    let (arch, decoders, mut taken) =
        (binary.arch().id, Decoders::of(binary, symbols), BTreeMap::new());
    if !matches!(arch, ArchId::Arm | ArchId::CortexM) {
        return taken;
    }
    let mut left_in_block = 0;
    for instruction in &mut listing.instructions {
        let (address, is_thumb) = (
            instruction.address,
            arch == ArchId::CortexM || decoders.is_thumb(instruction.address),
        );
        let flow = match *binary.code(address..instruction.end).unwrap_or_default() {
            // The lowest set bit of an `it` says how many instructions it covers.
            [low, 0xbf] if low & 0xf != 0 => {
                (left_in_block, instruction.flow) = (4 - low.trailing_zeros(), Flow::Next);
                continue;
            }
            _ if left_in_block > 0 => {
                left_in_block -= 1;
                instruction.flow
            }
            [a, b, c, top] if !is_thumb && top >> 4 < ALWAYS => {
                let always = [a, b, c, ALWAYS << 4 | top & 0xf];
                decoders.flow_at(&always, address).map_or(Flow::Stop, |(_, flow)| flow)
            }
            _ => continue,
        };
        instruction.flow =
            if let Flow::Jump(target) = flow { Flow::Branch(target) } else { Flow::Next };
        taken.insert(address, flow);
    }
    taken
}
