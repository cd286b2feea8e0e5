//! How the calls of a function end.

use std::collections::BTreeSet;

use qperf_format::arch::Condition;
use qperf_format::timing::Reentry;

use super::back_jumps::Function;
use super::effect::{Effect, Flow};
use super::listing::Listing;
use super::reader::Reader;
use crate::files::{Binary, SymbolTable};

/// Chains of tail calls are followed through at most this many functions.
const MOST_FOLLOWED: usize = 256;

/// An instruction that returns.
pub struct Exit {
    pub address: u64,
    /// The bytes that it takes off the stack.
    pub pops: u32,
    pub condition: Option<Condition>,
}

/// What holds for a function together with all that it jumps to.
pub struct Exits {
    pub returns: Vec<Exit>,
    /// Whether control may also go where the instructions do not say.
    pub may_escape: bool,
    pub reentry: Reentry,
}

impl Exits {
    pub fn of(binary: &Binary, symbols: &SymbolTable, entry: u64) -> Self {
        let mut exits = Self { returns: Vec::new(), may_escape: false, reentry: Reentry::Never };
        let (mut seen, mut pending) = (BTreeSet::from([entry]), vec![entry]);
        let reader = Reader::of(binary, symbols);
        while let Some(start) = pending.pop() {
            let Function { listing, .. } = Function::at(binary, symbols, start);
            let is_own = start == entry || symbols.at(start).is_some_and(|it| it.is_piece());
            let mut targets = Vec::new();
            for (index, instruction) in listing.instructions.iter().enumerate() {
                exits.returns.extend(exit_at(binary, reader, &listing, index));
                match instruction.flow {
                    Flow::Jump(target) | Flow::Branch(target) if target == entry => {
                        exits.reenter(if is_own { Reentry::Loop } else { Reentry::TailCall });
                    }
                    Flow::Jump(target) | Flow::Branch(target) => {
                        targets.extend(listing.index_of(target).is_none().then_some(target));
                    }
                    Flow::Indirect | Flow::MaybeIndirect => exits.may_escape = true,
                    _ => {}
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

fn exit_at(binary: &Binary, reader: Reader, listing: &Listing, index: usize) -> Option<Exit> {
    let (arch, instruction) = (binary.arch(), &listing.instructions[index]);
    let address = instruction.address;
    let pops = match instruction.flow {
        Flow::Return(_) => popped(listing.effects(index), arch.sp),
        // On x86 a call's caller is one word above its stack pointer.
        Flow::TrapReturn => arch.link.map_or(arch.word.into(), |_| 0),
        Flow::Next if arch.thumb.is_some() && !reader.is_thumb(address) => {
            // The decoder goes by what follows a return that is not taken, so it is asked without the condition.
            let &[b0, b1, b2, b3 @ ..0xe0] = binary.code(address..instruction.end)? else {
                return None;
            };
            let mut effects = Vec::new();
            let (_, flow) =
                reader.decoder_at(address)(&[b0, b1, b2, b3 & 0xf | 0xe0], address, &mut effects)?;
            let exit = Exit {
                address,
                pops: popped(&effects, arch.sp),
                condition: Some(Condition(b3 >> 4)),
            };
            return matches!(flow, Flow::Return(_)).then_some(exit);
        }
        _ => return None,
    };
    let is_thumb = arch.stacks_exceptions || reader.is_thumb(address);
    Some(Exit {
        address,
        pops,
        condition: is_thumb.then(|| in_if_then_block(binary, listing, index)).flatten(),
    })
}

/// A return can only be the last of the up to four instructions that Thumb's `it` governs.
fn in_if_then_block(binary: &Binary, listing: &Listing, index: usize) -> Option<Condition> {
    (1..=index.min(4)).find_map(|distance| {
        let before = &listing.instructions[index - distance];
        let &[bits, 0xbf] = binary.code(before.address..before.end)? else { return None };
        let last = if distance == 1 { bits >> 4 } else { bits >> (5 - distance) };
        (bits.trailing_zeros() as usize == 4 - distance)
            .then_some(Condition(bits >> 4 & !1 | last & 1))
    })
}

fn popped(effects: &[Effect], sp: u8) -> u32 {
    let bumps = effects.iter().map(|effect| match *effect {
        Effect::Add { to, from, offset } if to == sp && from == sp => offset,
        _ => 0,
    });
    bumps.sum::<i32>().max(0).cast_unsigned()
}
