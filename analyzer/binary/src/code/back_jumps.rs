//! Jumps from inside a function to its first instruction. They start a loop's next round, which
//! must not be taken for an entry.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::decode::{Flow, decoder};
use super::listing::{Instruction, Listing};
use crate::elf::{Binary, SymbolTable};

pub struct Function {
    start: u64,
    listing: Listing,
}

impl Function {
    pub fn at(binary: &Binary, symbols: &SymbolTable, start: u64) -> Self {
        let code = symbols.at(start).and_then(|symbol| binary.code(start..symbol.end));
        let mut listing = Listing::default();
        listing.decode(decoder(binary.arch()), start, code.unwrap_or_default(), &symbols.data);
        Self { start, listing }
    }

    /// The addresses of each jump to its first instruction.
    pub fn back_jumps(&self) -> impl Iterator<Item = Range<u64>> {
        let back = self.jumps().filter(|&(target, _)| target == self.start);
        back.map(|(_, jump)| jump.address..jump.end)
    }

    /// How often it was entered, from how often the instruction at each address ran.
    pub fn entries(&self, runs: impl Fn(u64) -> u64) -> Option<u64> {
        let mut jumps_to = FxHashMap::<_, Vec<_>>::default();
        for (target, jump) in self.jumps() {
            jumps_to.entry(target).or_default().push(jump);
        }
        let has_dispatched = (self.listing.instructions.iter())
            .any(|instruction| instruction.flow == Flow::Indirect && runs(instruction.address) > 0);
        let end = self.listing.instructions.last().map_or(self.start, |last| last.end);

        // A branch was taken as often as it ran, less the times that it went on. Those are the
        // runs of the next instruction, less the jumps that were taken to there.
        let (mut rounds, mut targets) = (0_i128, vec![self.start]);
        while let Some(target) = targets.pop() {
            for jump in jumps_to.remove(&target).into_iter().flatten() {
                rounds += i128::from(runs(jump.address));
                // The end of Thumb's if-then block, which reads as a target, makes a jump a branch.
                let may_go_on =
                    matches!(jump.flow, Flow::Branch(_)) || jumps_to.contains_key(&jump.end);
                if may_go_on && runs(jump.address) > 0 {
                    // What else led to the next instruction is not known.
                    if has_dispatched || jump.end == end {
                        return None;
                    }
                    rounds -= i128::from(runs(jump.end));
                    targets.push(jump.end);
                }
            }
        }
        // A phase can open or close between a jump and its target.
        let first = runs(self.start);
        Some(first - rounds.clamp(0, first.into()) as u64)
    }

    /// Each with its target.
    fn jumps(&self) -> impl Iterator<Item = (u64, &Instruction)> {
        self.listing.instructions.iter().filter_map(|instruction| match instruction.flow {
            Flow::Jump(target) | Flow::Branch(target) => Some((target, instruction)),
            _ => None,
        })
    }
}
