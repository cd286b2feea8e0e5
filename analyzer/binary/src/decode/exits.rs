//! How the calls of a function end.

use std::collections::BTreeSet;

use qperf_format::timing::Reentry;

use super::back_jumps::Function;
use super::effect::{Effect, Flow};
use super::listing::Listing;
use crate::files::{Binary, SymbolTable};

/// Chains of tail calls are followed through at most this many functions.
const MOST_FOLLOWED: usize = 256;

/// What holds for a function together with all that it jumps to.
pub struct Exits {
    /// The address of each return, and the bytes that it takes off the stack.
    pub returns: Vec<(u64, u32)>,
    /// Whether control may also go where the instructions do not say.
    pub may_escape: bool,
    pub reentry: Reentry,
}

impl Exits {
    pub fn of(binary: &Binary, symbols: &SymbolTable, entry: u64) -> Self {
        let mut exits = Self { returns: Vec::new(), may_escape: false, reentry: Reentry::Never };
        let (mut seen, mut pending) = (BTreeSet::from([entry]), vec![entry]);
        while let Some(start) = pending.pop() {
            let Function { listing, .. } = Function::at(binary, symbols, start);
            let is_own = start == entry || symbols.at(start).is_some_and(|it| it.is_piece());
            let mut targets = Vec::new();
            for (index, instruction) in listing.instructions.iter().enumerate() {
                match instruction.flow {
                    Flow::Return(_) => {
                        let pops = popped(listing.effects(index), binary.arch().sp);
                        exits.returns.push((instruction.address, pops));
                    }
                    // On x86 a call's caller is one word above its stack pointer.
                    Flow::TrapReturn => {
                        let pops = binary.arch().link.map_or(binary.arch().word.into(), |_| 0);
                        exits.returns.push((instruction.address, pops));
                    }
                    Flow::Jump(target) | Flow::Branch(target) if target == entry => {
                        exits.reenter(if is_own { Reentry::Loop } else { Reentry::TailCall });
                    }
                    Flow::Jump(target) | Flow::Branch(target) => {
                        targets.extend(listing.index_of(target).is_none().then_some(target));
                    }
                    Flow::Indirect | Flow::MaybeIndirect => exits.may_escape = true,
                    Flow::Next | Flow::Call(_) | Flow::Stop => {}
                }
            }
            // Assembly may run on into what follows it.
            let last = listing.instructions.last();
            let runs_on = last.filter(|it| matches!(it.flow, Flow::Next | Flow::Branch(_)));
            targets.extend(runs_on.map(|it| it.end).filter(|_| !ends_in_padding(&listing)));
            for target in targets {
                match symbols.at(target).filter(|_| seen.len() < MOST_FOLLOWED) {
                    Some(symbol) => {
                        pending.extend(seen.insert(symbol.start).then_some(symbol.start))
                    }
                    None => exits.may_escape = true,
                }
            }
        }
        if exits.may_escape {
            exits.reenter(Reentry::TailCall);
        }
        exits
    }

    fn reenter(&mut self, how: Reentry) {
        if self.reentry != Reentry::Loop {
            self.reentry = how;
        }
    }
}

/// Whether the last instructions follow one that control does not pass, and nothing jumps to them.
fn ends_in_padding(listing: &Listing) -> bool {
    let all = &listing.instructions;
    let Some(last) = all.iter().rfind(|it| !matches!(it.flow, Flow::Next | Flow::Branch(_))) else {
        return false;
    };
    let is_past = |flow| matches!(flow, Flow::Jump(to) | Flow::Branch(to) if to >= last.end);
    !all.iter().any(|it| is_past(it.flow))
}

fn popped(effects: &[Effect], sp: u8) -> u32 {
    let bumps = effects.iter().map(|effect| match *effect {
        Effect::Add { to, from, offset } if to == sp && from == sp => offset,
        _ => 0,
    });
    bumps.sum::<i32>().max(0).cast_unsigned()
}
