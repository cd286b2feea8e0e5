//! Finds the functions that switch tasks, from their instructions alone. Such a function calls
//! nothing, saves the stack pointer outside the stack, loads another stack pointer, and returns.

use qperf_format::arch::Arch;
use qperf_format::rule::Register;

use super::effect::{Effect, Flow};
use super::function::Function;
use crate::files::{Binary, SymbolTable};

/// Longer functions are not examined. This much code can save and load every register.
const LONGEST_SWITCH_BYTES: u64 = 1024;

/// The start of each function that switches tasks.
pub fn stack_switches(binary: &Binary, symbols: &SymbolTable) -> Vec<u64> {
    let small = symbols.symbols.iter().filter(|it| it.end - it.start <= LONGEST_SWITCH_BYTES);
    let is_switch =
        |&start: &u64| swaps_stacks(binary.arch(), &Function::at(binary, symbols, start));
    small.map(|symbol| symbol.start).filter(is_switch).collect()
}

fn swaps_stacks(arch: &Arch, function: &Function) -> bool {
    let bit = |register: Register| 1_u64 << register;
    let always = bit(arch.sp) | bit(arch.fp) | arch.other_fp.map_or(0, bit);
    // `on_stack` has a bit for each register that points into the running stack.
    let (mut on_stack, mut has_saved, mut has_swapped) = (always, false, false);
    for (instruction, effects) in function.listing.iter() {
        for &effect in effects {
            let is_on_stack = |register| on_stack & bit(register) != 0;
            let stays = match effect {
                Effect::Store { from, base, .. } => {
                    has_saved |= from != arch.fp && is_on_stack(from) && !is_on_stack(base);
                    continue;
                }
                Effect::Add { from, .. } | Effect::AddScaled { from, .. } => is_on_stack(from),
                Effect::Load { .. } | Effect::Set { .. } => false,
                // Aligning the stack pointer clobbers it, but leaves it on the same stack.
                Effect::Clobber(register) => register == arch.sp,
            };
            let written = effect.written().map_or(0, bit);
            has_swapped |= has_saved && written == bit(arch.sp) && !stays;
            on_stack = always | if stays { on_stack | written } else { on_stack & !written };
        }
        match instruction.flow {
            Flow::Call(_) | Flow::TrapReturn => return false,
            Flow::Return(_) if has_swapped => return true,
            _ => {}
        }
    }
    false
}
