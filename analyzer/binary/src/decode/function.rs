//! Answers questions about one function from its instructions, such as how often it was entered.
//!
//! A back jump goes from inside a function to its first instruction. That starts a loop's next
//! iteration, and must not be counted as an entry.

use std::ops::Range;

use itertools::Itertools;

use super::decoders::Decoders;
use super::effect::{Effect, Flow};
use super::listing::{Instruction, Listing};
use crate::files::{Binary, SymbolTable};

/// The instructions of one function.
pub struct Function {
    start: u64,
    pub(crate) listing: Listing,
}

impl Function {
    pub fn at(binary: &Binary, symbols: &SymbolTable, start: u64) -> Self {
        let code = symbols.at(start).and_then(|symbol| binary.code(start..symbol.end));
        let listing = Listing::of(Decoders::of(binary, symbols), start, code.unwrap_or_default());
        Self { start, listing }
    }

    /// The addresses of each jump to the function's first instruction.
    pub fn back_jumps(&self) -> impl Iterator<Item = Range<u64>> {
        let back = self.jumps().filter(|&(target, _)| target == self.start);
        back.map(|(_, jump)| jump.address..jump.end)
    }

    /// The addresses of the function's return instructions.
    pub fn returns(&self) -> impl Iterator<Item = u64> {
        let instructions = self.listing.instructions.iter();
        instructions.filter(|it| matches!(it.flow, Flow::Return(_))).map(|it| it.address)
    }

    /// How often the function was entered, given how often the instruction at each address ran.
    /// It is `None` where those counts cannot tell entries from a loop's iterations.
    pub fn entries(&self, count_at: impl Fn(u64) -> u64) -> Option<u64> {
        let mut jumps_to = self.jumps().into_group_map();
        let has_dispatched = (self.listing.instructions.iter()).any(|instruction| {
            instruction.flow.is_computed_jump() && count_at(instruction.address) > 0
        });
        let end = self.listing.instructions.last().map_or(self.start, |last| last.end);

        // Entries are the count of the first instruction, less the jumps taken to it. A branch was
        // taken as often as it ran, less its fall-throughs. The fall-throughs are the count of the
        // next instruction, less the jumps taken to there, and so on.
        let (mut iterations, mut targets) = (0_i128, vec![self.start]);
        while let Some(target) = targets.pop() {
            for jump in jumps_to.remove(&target).into_iter().flatten() {
                iterations += i128::from(count_at(jump.address));
                // A jump that ends a Thumb if-then block is conditional. The `it` before it shows
                // that, as it decodes to a branch to just past the jump.
                let may_go_on =
                    matches!(jump.flow, Flow::Branch(_)) || jumps_to.contains_key(&jump.end);
                if may_go_on && count_at(jump.address) > 0 {
                    // A jump table may also lead to the next instruction, or that instruction may
                    // belong to another function. Either way its count says nothing.
                    if has_dispatched || jump.end == end {
                        return None;
                    }
                    iterations -= i128::from(count_at(jump.end));
                    targets.push(jump.end);
                }
            }
        }
        // Counting can start or stop between a jump and its target, so the sum may be a little off.
        let first = count_at(self.start);
        Some(first - iterations.clamp(0, first.into()) as u64)
    }

    /// Every direct jump and branch, with its target.
    fn jumps(&self) -> impl Iterator<Item = (u64, &Instruction)> {
        self.listing.instructions.iter().filter_map(|instruction| match instruction.flow {
            Flow::Jump(target) | Flow::Branch(target) => Some((target, instruction)),
            _ => None,
        })
    }
}

/// Whether the prologue of `function` sets the frame pointer from the stack pointer.
pub fn sets_frame_pointer(binary: &Binary, symbols: &SymbolTable, function: &Range<u64>) -> bool {
    const PROLOGUE_BYTES: u64 = 64;
    let (arch, start) = (binary.arch(), function.start);
    let prologue = binary.code(start..function.end.min(start.saturating_add(PROLOGUE_BYTES)));
    let listing = Listing::of(Decoders::of(binary, symbols), start, prologue.unwrap_or_default());
    let is_fp = |register| register == arch.fp || Some(register) == arch.other_fp;
    let mut effects = listing.iter().flat_map(|(_, effects)| effects);
    effects.any(|it| matches!(*it, Effect::Add { to, from, .. } if is_fp(to) && from == arch.sp))
}
