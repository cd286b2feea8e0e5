//! A64. Register 31 is the stack pointer in some instructions, and zero in the others.

use qperf_format::rule::{Register, TRAP_PC, USER_SP};

use super::bits::{Bits, relative};
use crate::decode::effect::{Effect, Flow};

const LINK: Register = 30;
const SP: Register = 31;
const ZERO: Register = 31;

pub fn decode(code: &[u8], address: u64, effects: &mut Vec<Effect>) -> Option<(usize, Flow)> {
    let bits = Bits::word(code)?;
    match bits.field(28, 25) {
        0b0000 if bits.field(31, 16) == 0 => return Some((4, Flow::Stop)),
        0b1010 | 0b1011 => return Some((4, control(bits, address, effects))),
        0b1000 | 0b1001 | 0b0101 | 0b1101 => arithmetic(bits, effects),
        0b0100 | 0b0110 | 0b1100 | 0b1110 => memory(bits, effects),
        _ => {}
    }
    Some((4, Flow::Next))
}

fn clobber(register: Register, effects: &mut Vec<Effect>) {
    if register != ZERO {
        effects.push(Effect::Clobber(register));
    }
}

fn arithmetic(bits: Bits, effects: &mut Vec<Effect>) {
    let (to, from) = (bits.register(4, 0), bits.register(9, 5));
    let is_logical_immediate = bits.is(0x1f80_0000, 0x1200_0000) && bits.field(30, 29) != 3;
    if bits.is(0xbf80_0000, 0x9100_0000) {
        let amount = bits.unsigned(&[(21, 10)]) << if bits.bit(22) { 12 } else { 0 };
        effects.push(Effect::Add { to, from, offset: if bits.bit(30) { -amount } else { amount } });
    } else if bits.is(0xffe0_ffe0, 0xaa00_03e0) && to != ZERO && bits.register(20, 16) != ZERO {
        effects.push(Effect::copy(to, bits.register(20, 16)));
    } else if is_logical_immediate || bits.is(0x3f20_0000, 0x0b20_0000) {
        effects.push(Effect::Clobber(to));
    } else if !bits.is(0xffff_0000, 0xdac1_0000) {
        // Signing a pointer leaves it the same pointer.
        clobber(to, effects);
    }
}

fn memory(bits: Bits, effects: &mut Vec<Effect>) {
    const POST_INDEX: u32 = 1;
    const PRE_INDEX: u32 = 3;
    let (first, base, size) = (bits.register(4, 0), bits.register(9, 5), bits.field(31, 30));
    let is_vector = bits.bit(26);
    let (mut registers, is_load, is_word, indexing, offset) = match bits.field(29, 27) {
        0b101 => {
            let scale = 2 + if is_vector { size } else { size >> 1 };
            let registers = [Some((first, 0)), Some((bits.register(14, 10), 8))];
            (
                registers,
                bits.bit(22),
                size == 2,
                bits.field(24, 23),
                bits.signed(&[(21, 15)]) << scale,
            )
        }
        0b111 if bits.bit(24) || !bits.bit(21) => {
            let (indexing, offset) = match bits.bit(24) {
                true => (0, bits.unsigned(&[(21, 10)]) << size),
                false => (bits.field(11, 10), bits.signed(&[(20, 12)])),
            };
            (
                [Some((first, 0)), None],
                bits.field(23, 22) != 0,
                size == 3 && !bits.bit(23),
                indexing,
                offset,
            )
        }
        0b111 if bits.field(23, 22) == 0 && bits.field(11, 10) == 2 => return,
        _ if is_vector => return,
        _ => return clobber(first, effects),
    };
    if indexing == PRE_INDEX {
        effects.push(Effect::bump(base, offset));
    }
    // The base must be loaded last.
    if first == base {
        registers.reverse();
    }
    let start = if indexing & 1 == 1 { 0 } else { offset };
    for (register, position) in
        registers.into_iter().flatten().filter(|&(r, _)| !is_vector && r != ZERO)
    {
        if is_word {
            effects.push(Effect::transfer(is_load, register, base, start + position));
        } else if is_load {
            effects.push(Effect::Clobber(register));
        }
    }
    if indexing == POST_INDEX {
        effects.push(Effect::bump(base, offset));
    }
}

fn control(bits: Bits, address: u64, effects: &mut Vec<Effect>) -> Flow {
    let target = |high, low| relative(address, bits.signed(&[(high, low)]) << 2);
    let register = bits.register(4, 0);
    let is_elr = bits.is(0xffd8_ffe0, 0xd518_4020) && register != ZERO;
    match bits.0 >> 24 {
        0x14..=0x17 => return Flow::Jump(target(25, 0)),
        0x94..=0x97 => return Flow::Call(Some(target(25, 0))),
        0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => return Flow::Branch(target(23, 5)),
        0x36 | 0x37 | 0xb6 | 0xb7 => return Flow::Branch(target(18, 5)),
        0xd6 | 0xd7 => {
            return match bits.field(23, 21) {
                0 => Flow::Indirect,
                1 => Flow::Call(None),
                2 if bits.bit(11) => Flow::Return(LINK),
                2 => Flow::Return(bits.register(9, 5)),
                4 => Flow::TrapReturn,
                _ => Flow::Stop,
            };
        }
        0xd4 if bits.field(23, 21) == 1 => return Flow::Stop,
        0xd5 if is_elr && bits.bit(21) => effects.push(Effect::copy(register, TRAP_PC)),
        0xd5 if is_elr => effects.push(Effect::copy(TRAP_PC, register)),
        0xd5 if bits.is(0xffff_ffe0, 0xd518_4100) && register != ZERO => {
            effects.push(Effect::copy(USER_SP, register))
        }
        0xd5 if bits.is(0xffff_ffe0, 0xd538_4100) && register != ZERO => {
            effects.push(Effect::copy(register, USER_SP))
        }
        0xd5 if bits.bit(21) => clobber(register, effects),
        // Selects the other stack pointer.
        0xd5 if bits.is(0xffff_f0ff, 0xd500_40bf) => effects.push(Effect::Clobber(SP)),
        _ => {}
    }
    Flow::Next
}
