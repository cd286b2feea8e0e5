//! Thumb and Thumb-2, as Cortex-M runs them.

use qperf_format::rule::Register;

use super::bits::{Bits, relative};
use crate::decode::effect::{Effect, Flow};

const SP: Register = 13;
const LINK: Register = 14;
const PC: Register = 15;

pub fn decode(code: &[u8], address: u64, effects: &mut Vec<Effect>) -> Option<(usize, Flow)> {
    let first = Bits::half(code)?;
    // Branches count from four bytes past the instruction.
    let pc = address + 4;
    if length(first) == 4 {
        return Some((4, wide(Bits(first.0 << 16 | Bits::half(&code[2..])?.0), pc, effects)));
    }
    // `it` makes up to four instructions conditional, which is like a branch over them.
    if first.is(0xff00, 0xbf00) && first.field(3, 0) != 0 {
        let mut end = 2;
        for _ in first.0.trailing_zeros()..4 {
            end += length(Bits::half(code.get(end..)?)?);
        }
        return Some((2, Flow::Branch(address + end as u64)));
    }
    Some((2, narrow(first, pc, effects)))
}

fn length(first: Bits) -> usize {
    if first.field(15, 11) >= 0b11101 { 4 } else { 2 }
}

fn listed(list: u32) -> impl Iterator<Item = Register> {
    (0..16).filter(move |register| list >> register & 1 == 1)
}

fn push(list: u32, effects: &mut Vec<Effect>) {
    effects.push(Effect::bump(SP, -4 * list.count_ones() as i32));
    let slots = listed(list).zip((0..).step_by(4));
    effects.extend(slots.map(|(from, offset)| Effect::Store { from, base: SP, offset }));
}

fn pop(list: u32, effects: &mut Vec<Effect>) -> Flow {
    let slots = listed(list).zip((0..).step_by(4));
    effects.extend(slots.map(|(to, offset)| Effect::Load { to, base: SP, offset }));
    effects.push(Effect::bump(SP, 4 * list.count_ones() as i32));
    if list >> PC == 1 { Flow::Return(PC) } else { Flow::Next }
}

fn narrow(bits: Bits, pc: u64, effects: &mut Vec<Effect>) -> Flow {
    let (low, high) = (bits.register(2, 0), bits.register(10, 8));
    let (any, source) = (bits.unsigned(&[(7, 7), (2, 0)]) as Register, bits.register(6, 3));
    let byte = bits.unsigned(&[(7, 0)]);
    let negated_if = |position, amount: i32| if bits.bit(position) { -amount } else { amount };
    let effect = match bits.0 >> 8 {
        0x1c..=0x1f => Effect::Add {
            to: low,
            from: bits.register(5, 3),
            offset: negated_if(9, bits.unsigned(&[(8, 6)])),
        },
        0x30..=0x3f => Effect::bump(high, negated_if(11, byte)),
        0x42 if bits.field(7, 6) != 1 => return Flow::Next,
        0x44 | 0x46 if any == PC => return Flow::Indirect,
        0x44 => Effect::Clobber(any),
        0x46 => Effect::copy(any, source),
        0x47 if bits.bit(7) => return Flow::Call(None),
        0x47 if source == LINK => return Flow::Return(LINK),
        0x47 => return Flow::Indirect,
        0x90..=0x9f => Effect::transfer(bits.bit(11), high, SP, 4 * byte),
        0xa8..=0xaf => Effect::Add { to: high, from: SP, offset: 4 * byte },
        0xb0 => Effect::bump(SP, negated_if(7, 4 * bits.unsigned(&[(6, 0)]))),
        0xb1 | 0xb3 | 0xb9 | 0xbb => {
            return Flow::Branch(relative(pc, bits.unsigned(&[(9, 9), (7, 3)]) << 1));
        }
        0xb4 | 0xb5 => {
            push(bits.field(7, 0) | bits.field(8, 8) << LINK, effects);
            return Flow::Next;
        }
        0xbc | 0xbd => return pop(bits.field(7, 0) | bits.field(8, 8) << PC, effects),
        0xc8..=0xcf => {
            effects.extend(listed(bits.field(7, 0)).map(Effect::Clobber));
            Effect::Clobber(high)
        }
        0xd0..=0xdd => return Flow::Branch(relative(pc, bits.signed(&[(7, 0)]) << 1)),
        0xde => return Flow::Stop,
        0xe0..=0xe7 => return Flow::Jump(relative(pc, bits.signed(&[(10, 0)]) << 1)),
        0x00..=0x1b
        | 0x40..=0x43
        | 0x56..=0x5f
        | 0x68..=0x6f
        | 0x78..=0x7f
        | 0x88..=0x8f
        | 0xb2
        | 0xba => Effect::Clobber(low),
        0x20..=0x27 | 0x48..=0x4f | 0xa0..=0xa7 | 0xc0..=0xc7 => Effect::Clobber(high),
        _ => return Flow::Next,
    };
    effects.push(effect);
    Flow::Next
}

/// The first halfword is the upper one of `bits`.
fn wide(bits: Bits, pc: u64, effects: &mut Vec<Effect>) -> Flow {
    let (from, loaded, to) = (bits.register(19, 16), bits.register(15, 12), bits.register(11, 8));
    let immediate = bits.unsigned(&[(26, 26), (14, 12), (7, 0)]);
    let signed = |amount: i32| if bits.bit(23) { -amount } else { amount };
    if bits.is(0xf800_8000, 0xf000_8000) {
        return control(bits, pc, effects);
    } else if bits.is(0xffff_0000, 0xe92d_0000) {
        push(bits.field(15, 0), effects);
    } else if bits.is(0xffff_0000, 0xe8bd_0000) {
        return pop(bits.field(15, 0), effects);
    } else if bits.is(0xffff_0fff, 0xf84d_0d04) {
        push(1 << loaded, effects);
    } else if bits.is(0xffff_0fff, 0xf85d_0b04) {
        return pop(1 << loaded, effects);
    } else if bits.is(0xffbf_0e00, 0xed2d_0a00) || bits.is(0xffbf_0e00, 0xecbd_0a00) {
        // vpush and vpop.
        effects.push(Effect::bump(SP, -signed(4 * bits.unsigned(&[(7, 0)]))));
    } else if bits.is(0xfff0_ffe0, 0xe8d0_f000) {
        return Flow::Indirect;
    } else if (bits.is(0xfbf0_0000, 0xf200_0000) || bits.is(0xfbf0_0000, 0xf2a0_0000)) && to != PC {
        effects.push(Effect::Add { to, from, offset: signed(immediate) });
    } else if (bits.is(0xfbe0_0000, 0xf100_0000) || bits.is(0xfbe0_0000, 0xf1a0_0000)) && to != PC {
        // A small constant, or a byte rotated into place. The other forms repeat a byte.
        effects.push(match immediate {
            0..0x100 => Effect::Add { to, from, offset: signed(immediate) },
            0x600.. => Effect::Add {
                to,
                from,
                offset: signed((0x80 | immediate & 0x7f) << (32 - (immediate >> 7))),
            },
            _ => Effect::Clobber(to),
        });
    } else if bits.is(0xfe10_0000, 0xf810_0000) {
        match loaded {
            PC if bits.field(22, 21) == 2 => return Flow::Indirect,
            _ => effects.push(Effect::Clobber(loaded)),
        }
    } else if bits.is(0xfe50_0000, 0xe810_0000) {
        effects.extend(listed(bits.field(15, 0)).map(Effect::Clobber));
    } else if bits.is(0xfe50_0000, 0xe850_0000) || bits.is(0xff80_0000, 0xfb80_0000) {
        effects.extend([Effect::Clobber(loaded), Effect::Clobber(to)]);
    } else if matches!(bits.0 >> 24, 0xea | 0xeb | 0xf0..=0xf7 | 0xfa | 0xfb) {
        effects.push(Effect::Clobber(to));
    }
    Flow::Next
}

fn control(bits: Bits, pc: u64, effects: &mut Vec<Effect>) -> Flow {
    const MSP: u32 = 8;
    if bits.bit(12) {
        // Two of the offset's bits are stored inverted unless it is negative.
        let flipped = Bits(bits.0 ^ if bits.bit(26) { 0 } else { 0x2800 });
        let target =
            relative(pc, flipped.signed(&[(26, 26), (13, 13), (11, 11), (25, 16), (10, 0)]) << 1);
        return if bits.bit(14) { Flow::Call(Some(target)) } else { Flow::Jump(target) };
    }
    match bits.field(26, 20) {
        _ if bits.field(25, 23) != 7 => {
            return Flow::Branch(relative(
                pc,
                bits.signed(&[(26, 26), (11, 11), (13, 13), (21, 16), (10, 0)]) << 1,
            ));
        }
        0x38 if bits.field(7, 0) == MSP => effects.push(Effect::Clobber(SP)),
        0x3e => effects.push(Effect::Clobber(bits.register(11, 8))),
        0x7f => return Flow::Stop,
        _ => {}
    }
    Flow::Next
}
