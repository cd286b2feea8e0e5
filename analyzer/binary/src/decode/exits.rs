//! Finds the instructions at which a call of a function can end, following its tail calls.

use std::collections::BTreeSet;

use qperf_format::arch::Condition;
use qperf_format::timing::Reentry;

use super::decoders::Decoders;
use super::effect::{Effect, Flow};
use super::function::Function;
use super::listing::Listing;
use crate::files::{Binary, SymbolTable};

/// Chains of tail calls are followed through at most this many functions.
const MOST_FOLLOWED: usize = 256;

/// An instruction that returns.
pub struct Exit {
    pub address: u64,
    /// How many bytes the instruction takes off the stack.
    pub pops: u32,
    pub condition: Option<Condition>,
}

/// The ways out of a function and of all functions that it jumps to.
pub struct Exits {
    pub returns: Vec<Exit>,
    /// Whether control may also leave by a jump whose target is not known.
    pub has_unknown_exit: bool,
    pub reentry: Reentry,
}

impl Exits {
    pub fn of(binary: &Binary, symbols: &SymbolTable, first: u64) -> Self {
        let mut exits =
            Self { returns: Vec::new(), has_unknown_exit: false, reentry: Reentry::Never };
        let (mut seen, mut pending) = (BTreeSet::from([first]), vec![first]);
        let decoders = Decoders::of(binary, symbols);
        while let Some(start) = pending.pop() {
            let Function { listing, .. } = Function::at(binary, symbols, start);
            let is_own = start == first || symbols.at(start).is_some_and(|it| it.is_piece());
            let mut targets = Vec::new();
            for (index, instruction) in listing.instructions.iter().enumerate() {
                exits.returns.extend(exit_at(binary, decoders, &listing, index));
                match instruction.flow {
                    Flow::Jump(target) | Flow::Branch(target) if target == first => {
                        exits.reenter(if is_own { Reentry::Loop } else { Reentry::TailCall });
                    }
                    Flow::Jump(target) | Flow::Branch(target) => {
                        targets.extend(listing.index_of(target).is_none().then_some(target));
                    }
                    Flow::Indirect | Flow::MaybeIndirect => exits.has_unknown_exit = true,
                    _ => {}
                }
            }
            // A function in assembly may fall through into the next one.
            if let Some(last) = listing.instructions.last()
                && matches!(last.flow, Flow::Next | Flow::Branch(_))
                && !ends_in_padding(&listing)
            {
                targets.push(last.end);
            }
            for target in targets {
                match symbols.at(target) {
                    Some(symbol) if seen.len() < MOST_FOLLOWED => {
                        pending.extend(seen.insert(symbol.start).then_some(symbol.start))
                    }
                    _ => exits.has_unknown_exit = true,
                }
            }
        }
        if exits.has_unknown_exit {
            exits.reenter(Reentry::TailCall);
        }
        exits
    }

    /// Records a way in which a jump reaches the first instruction again. A loop takes precedence.
    fn reenter(&mut self, how: Reentry) {
        if self.reentry != Reentry::Loop {
            self.reentry = how;
        }
    }
}

/// Whether the last instructions are unreachable: no instruction falls or jumps into them.
fn ends_in_padding(listing: &Listing) -> bool {
    let all = &listing.instructions;
    let Some(last) = all.iter().rfind(|it| !matches!(it.flow, Flow::Next | Flow::Branch(_))) else {
        return false;
    };
    let is_past = |flow| matches!(flow, Flow::Jump(to) | Flow::Branch(to) if to >= last.end);
    !all.iter().any(|it| is_past(it.flow))
}

fn exit_at(binary: &Binary, decoders: Decoders, listing: &Listing, index: usize) -> Option<Exit> {
    let (arch, instruction) = (binary.arch(), &listing.instructions[index]);
    let address = instruction.address;
    let is_thumb = arch.stacks_exceptions || decoders.is_thumb(address);
    let pops = match instruction.flow {
        Flow::Return(_) => popped(listing.effects(index), arch.sp),
        // On x86 a call counts as ending one word up the stack, as it does after `ret`.
        Flow::TrapReturn => arch.link.map_or(arch.word.into(), |_| 0),
        // A conditional return in Arm code decodes as not taken, so decode it again as "always".
        Flow::Next if arch.thumb.is_some() && !is_thumb => {
            let word = u32::from_le_bytes(*binary.code(address..instruction.end)?.first_chunk()?);
            let (always, mut effects) = (word & 0x0fff_ffff | 0xe000_0000, Vec::new());
            let (_, flow) =
                decoders.decoder_at(address)(&always.to_le_bytes(), address, &mut effects)?;
            let (pops, condition) =
                (popped(&effects, arch.sp), Some(Condition((word >> 28) as u8)));
            let is_return = word < 0xe000_0000 && matches!(flow, Flow::Return(_));
            return is_return.then_some(Exit { address, pops, condition });
        }
        _ => return None,
    };
    let condition = if is_thumb { in_if_then_block(binary, listing, index) } else { None };
    Some(Exit { address, pops, condition })
}

/// The condition of a Thumb return, which can only be the last of up to four that an `it` governs.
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
