//! Jumps from inside a function to its first instruction. They start a loop's next round, which
//! must not be taken for an entry.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::effect::Flow;
use super::listing::{Instruction, Listing};
use super::reader::Reader;
use crate::files::{Binary, SymbolTable};

/// The instructions of one function.
pub struct Function {
    start: u64,
    pub(super) listing: Listing,
}

impl Function {
    pub fn at(binary: &Binary, symbols: &SymbolTable, start: u64) -> Self {
        let code = symbols.at(start).and_then(|symbol| binary.code(start..symbol.end));
        let mut listing = Listing::default();
        listing.decode(Reader::of(binary, symbols), start, code.unwrap_or_default());
        Self { start, listing }
    }

    /// The addresses of each jump to its first instruction.
    pub fn back_jumps(&self) -> impl Iterator<Item = Range<u64>> {
        let back = self.jumps().filter(|&(target, _)| target == self.start);
        back.map(|(_, jump)| jump.address..jump.end)
    }

    /// The addresses of its returns.
    pub fn returns(&self) -> impl Iterator<Item = u64> {
        let returns =
            self.listing.instructions.iter().filter(|it| matches!(it.flow, Flow::Return(_)));
        returns.map(|instruction| instruction.address)
    }

    /// How often the function was entered, given how often the instruction at each address ran.
    /// It is `None` where those counts cannot tell entries from a loop's rounds.
    pub fn entries(&self, count_at: impl Fn(u64) -> u64) -> Option<u64> {
        let mut jumps_to = FxHashMap::<_, Vec<_>>::default();
        for (target, jump) in self.jumps() {
            jumps_to.entry(target).or_default().push(jump);
        }
        let has_dispatched = (self.listing.instructions.iter()).any(|instruction| {
            instruction.flow.is_computed_jump() && count_at(instruction.address) > 0
        });
        let end = self.listing.instructions.last().map_or(self.start, |last| last.end);

        // Entries are the count of the first instruction, less the jumps taken to it. A branch was
        // taken as often as it ran, less the times that it fell through. Those in turn are the
        // count of the next instruction, less the jumps taken to there, and so on.
        let (mut rounds, mut targets) = (0_i128, vec![self.start]);
        while let Some(target) = targets.pop() {
            for jump in jumps_to.remove(&target).into_iter().flatten() {
                rounds += i128::from(count_at(jump.address));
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
                    rounds -= i128::from(count_at(jump.end));
                    targets.push(jump.end);
                }
            }
        }
        // Counting can start or stop between a jump and its target, so the sum may be a little off.
        let first = count_at(self.start);
        Some(first - rounds.clamp(0, first.into()) as u64)
    }

    /// Every direct jump and branch, with its target.
    fn jumps(&self) -> impl Iterator<Item = (u64, &Instruction)> {
        self.listing.instructions.iter().filter_map(|instruction| match instruction.flow {
            Flow::Jump(target) | Flow::Branch(target) => Some((target, instruction)),
            _ => None,
        })
    }
}
