//! What a small function is for, as far as its instructions alone show that.

use qperf_format::arch::Arch;
use qperf_format::rule::Register;

use super::back_jumps::Function;
use super::effect::{Effect, Flow};
use crate::files::{Binary, SymbolTable};

/// Enough to save and load every register, those for floating point too.
const LONGEST_SWITCH_BYTES: u64 = 1024;

/// The entries of the functions that switch tasks. Such a function calls nothing, saves the stack
/// pointer away from the stack, takes another, and returns.
pub fn stack_switches(binary: &Binary, symbols: &SymbolTable) -> Vec<u64> {
    let small = symbols.symbols.iter().filter(|it| it.end - it.start <= LONGEST_SWITCH_BYTES);
    let starts = small.map(|symbol| symbol.start);
    starts
        .filter(|&start| Function::at(binary, symbols, start).swaps_stacks(binary.arch()))
        .collect()
}

impl Function {
    /// Whether it may use its first argument. One that runs straight through, and does not touch the
    /// argument's register, does not.
    pub fn may_use_argument(&self, arch: &Arch) -> bool {
        let source = arch.arguments.first().copied().unwrap_or(arch.sp);
        let reads = |effect: &Effect| match *effect {
            Effect::Add { from, .. } => from == source,
            Effect::AddScaled { from, other, .. } => from == source || other == source,
            Effect::Load { base, .. } | Effect::Store { base, .. } => base == source,
            Effect::Set { .. } | Effect::Clobber(_) => false,
        };
        let instructions = self.listing.instructions.iter().enumerate();
        let mut body = instructions.take_while(|(_, it)| !matches!(it.flow, Flow::Return(_)));
        body.any(|(index, it)| {
            it.flow != Flow::Next || self.listing.effects(index).iter().any(reads)
        })
    }

    fn swaps_stacks(&self, arch: &Arch) -> bool {
        let bit = |register: Register| 1_u64 << register;
        let always = bit(arch.sp) | bit(arch.fp) | arch.other_fp.map_or(0, bit);
        // The registers that point into the running stack.
        let (mut on_stack, mut has_saved, mut has_swapped) = (always, false, false);
        for (index, instruction) in self.listing.instructions.iter().enumerate() {
            for &effect in self.listing.effects(index) {
                let is_on_stack = |register| on_stack & bit(register) != 0;
                let stays = match effect {
                    Effect::Store { from, base, .. } => {
                        has_saved |= from != arch.fp && is_on_stack(from) && !is_on_stack(base);
                        continue;
                    }
                    Effect::Add { from, .. } | Effect::AddScaled { from, .. } => is_on_stack(from),
                    Effect::Load { .. } | Effect::Set { .. } => false,
                    // An aligned stack pointer is still the same stack's.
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
}
