//! Decodes Thumb and Thumb-2, of every profile, into their effects on registers and control flow.

use qperf_format::rule::{Register, TRAP_PC};

use super::arm_memory::{
    LINK, PC, SP, Transfer, block, clobber, coprocessor, exception_state, listed,
    return_to_other_bank, vector_structure,
};
use super::bits::{Bits, relative};
use crate::decode::effect::{Effect, Flow};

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

fn narrow(bits: Bits, pc: u64, effects: &mut Vec<Effect>) -> Flow {
    let (low, high) = (bits.register(2, 0), bits.register(10, 8));
    let (any, source) = (bits.unsigned(&[(7, 7), (2, 0)]) as Register, bits.register(6, 3));
    let byte = bits.unsigned(&[(7, 0)]);
    let negated_if = |position, amount: i32| if bits.bit(position) { -amount } else { amount };
    let effect = match bits.0 >> 8 {
        0x00 if bits.field(7, 6) == 0 => Effect::copy(low, bits.register(5, 3)),
        0x1c..=0x1f => {
            let offset = negated_if(9, bits.unsigned(&[(8, 6)]));
            Effect::Add { to: low, from: bits.register(5, 3), offset }
        }
        0x30..=0x3f => Effect::bump(high, negated_if(11, byte)),
        0x42 if bits.field(7, 6) != 1 => return Flow::Next,
        0x46 if (any, source) == (PC, LINK) => return Flow::Return(LINK),
        0x44 | 0x46 if any == PC => return Flow::Indirect,
        0x44 => Effect::Clobber(any),
        0x46 if source == PC => Effect::Clobber(any),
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
            return Transfer::on_stack(false, bits.field(7, 0) | bits.field(8, 8) << LINK, effects);
        }
        0xbc | 0xbd => {
            return Transfer::on_stack(true, bits.field(7, 0) | bits.field(8, 8) << PC, effects);
        }
        0xc8..=0xcf => {
            effects.extend(listed(bits.field(7, 0)).map(Effect::Clobber));
            Effect::Clobber(high)
        }
        0xd0..=0xdd => return Flow::Branch(relative(pc, bits.signed(&[(7, 0)]) << 1)),
        0xde => return Flow::Stop,
        0xe0..=0xe7 => return Flow::Jump(relative(pc, bits.signed(&[(10, 0)]) << 1)),
        // These are shifts, arithmetic, extensions and byte reversals, and then loads.
        0x00..=0x1b | 0x40..=0x43 | 0xb2 | 0xba => Effect::Clobber(low),
        0x56..=0x5f | 0x68..=0x6f | 0x78..=0x7f | 0x88..=0x8f => Effect::Clobber(low),
        0x20..=0x27 | 0x48..=0x4f | 0xa0..=0xa7 | 0xc0..=0xc7 => Effect::Clobber(high),
        _ => return Flow::Next,
    };
    effects.push(effect);
    Flow::Next
}

/// Decodes a 32-bit instruction, whose first halfword is the upper half of `bits`.
fn wide(bits: Bits, pc: u64, effects: &mut Vec<Effect>) -> Flow {
    let (upper, to) = (bits.register(15, 12), bits.register(11, 8));
    match bits.0 >> 24 {
        0xe8 | 0xe9 if bits.bit(22) => return dual_or_exclusive(bits, effects),
        0xe8 | 0xe9 if bits.bit(24) == bits.bit(23) => {
            return exception_state(block(bits, 2, bits.bit(23), !bits.bit(23)), effects);
        }
        0xe8 | 0xe9 => {
            let list = bits.field(15, 0);
            return block(bits, list.count_ones(), bits.bit(23), bits.bit(24))
                .of(listed(list), effects);
        }
        0xf9 if !bits.bit(20) => vector_structure(bits, effects),
        0xea if bits.is(0xffef_f0f0, 0xea4f_0000) && to != PC && bits.register(3, 0) != PC => {
            effects.push(Effect::copy(to, bits.register(3, 0)));
        }
        0xf0..=0xf7 if bits.bit(15) => return control(bits, pc, effects),
        0xf0..=0xf7 => immediate(bits, effects),
        0xf8 | 0xf9 => return single(bits, effects),
        // Long multiplications have two results.
        0xfb if bits.bit(23) => clobber([upper, to], effects),
        0xea | 0xeb | 0xfa | 0xfb => clobber([to], effects),
        _ => coprocessor(bits, effects),
    }
    Flow::Next
}

fn immediate(bits: Bits, effects: &mut Vec<Effect>) {
    let (from, to) = (bits.register(19, 16), bits.register(11, 8));
    let field = bits.unsigned(&[(26, 26), (14, 12), (7, 0)]);
    let amount = match bits.field(25, 20) {
        _ if from == PC || to == PC => None,
        // `addw` and `subw` hold the amount itself.
        0x20 | 0x2a => Some(field),
        // `add` and `sub` hold a byte, which is repeated or rotated into place.
        0x10 | 0x11 | 0x1a | 0x1b => Some(match field >> 8 {
            pattern @ 0..4 => (field & 0xff)
                .wrapping_mul([1, 0x0001_0001, 0x0100_0100, 0x0101_0101][pattern as usize]),
            _ => (0x80 | field & 0x7f).rotate_right(field as u32 >> 7),
        }),
        _ => None,
    };
    match amount.map(|amount| if bits.bit(23) { amount.wrapping_neg() } else { amount }) {
        Some(offset) => effects.push(Effect::Add { to, from, offset }),
        None => clobber([to], effects),
    }
}

/// Decodes a load or store of one register.
fn single(bits: Bits, effects: &mut Vec<Effect>) -> Flow {
    let (base, register, is_load) = (bits.register(19, 16), bits.register(15, 12), bits.bit(20));
    let is_word = bits.field(22, 21) == 2;
    let (offset, step) = if bits.bit(23) || base == PC {
        (Some(bits.unsigned(&[(11, 0)])), 0)
    } else if bits.bit(11) {
        let amount = bits.unsigned(&[(7, 0)]) * if bits.bit(9) { 1 } else { -1 };
        (Some(if bits.bit(10) { amount } else { 0 }), if bits.bit(8) { amount } else { 0 })
    } else {
        // The offset is in a register.
        (None, 0)
    };
    match offset {
        Some(offset) if is_word => Transfer { is_load, base, offset, step }.of([register], effects),
        None if is_word && is_load && register == PC => Flow::Indirect,
        _ => {
            effects.extend((step != 0).then_some(Effect::bump(base, step)));
            clobber(is_load.then_some(register), effects);
            Flow::Next
        }
    }
}

fn dual_or_exclusive(bits: Bits, effects: &mut Vec<Effect>) -> Flow {
    const SECURE_GATEWAY: u32 = 0xe97f_e97f;
    let (first, second, is_load) = (bits.register(15, 12), bits.register(11, 8), bits.bit(20));
    let (is_indexed, is_upward, writes_back) = (bits.bit(24), bits.bit(23), bits.bit(21));
    match (is_upward, is_load) {
        _ if bits.0 == SECURE_GATEWAY => {}
        _ if is_indexed || writes_back => {
            let amount = bits.unsigned(&[(7, 0)]) * if is_upward { 4 } else { -4 };
            let offset = if is_indexed { amount } else { 0 };
            let step = if writes_back { amount } else { 0 };
            let transfer = Transfer { is_load, base: bits.register(19, 16), offset, step };
            return transfer.of([first, second], effects);
        }
        // `tbb` and `tbh` jump through a table.
        (true, true) if bits.field(7, 5) == 0 => return Flow::Indirect,
        (true, true) if bits.field(5, 4) == 3 => clobber([first, second], effects),
        (_, true) => clobber([first], effects),
        // An exclusive store reports in a register whether it succeeded.
        (false, false) => clobber([second], effects),
        (true, false) => clobber(bits.bit(6).then_some(bits.register(3, 0)), effects),
    }
    Flow::Next
}

fn control(bits: Bits, pc: u64, effects: &mut Vec<Effect>) -> Flow {
    const MSP: u32 = 8;
    if bits.bit(12) || bits.bit(14) {
        // Two of the offset's bits are stored inverted unless it is negative.
        let flipped = Bits(bits.0 ^ if bits.bit(26) { 0 } else { 0x2800 });
        // `blx` goes to Arm code, which is aligned.
        let pc = if bits.bit(12) { pc } else { pc & !3 };
        let target =
            relative(pc, flipped.signed(&[(26, 26), (13, 13), (11, 11), (25, 16), (10, 0)]) << 1);
        return if bits.bit(14) { Flow::Call(Some(target)) } else { Flow::Jump(target) };
    }
    match bits.field(26, 20) {
        _ if bits.field(25, 23) != 7 => {
            let distance = bits.signed(&[(26, 26), (11, 11), (13, 13), (21, 16), (10, 0)]) << 1;
            return Flow::Branch(relative(pc, distance));
        }
        0x38 if bits.field(7, 0) == MSP => effects.push(Effect::Clobber(SP)),
        0x3e | 0x3f => clobber([bits.register(11, 8)], effects),
        // `cps` with a mode, whose stack pointer and link register are its own.
        0x3a if bits.bit(8) => clobber([SP, LINK], effects),
        0x3d => {
            let offset = -bits.unsigned(&[(7, 0)]);
            effects.push(Effect::Add { to: TRAP_PC, from: LINK, offset });
            return return_to_other_bank(effects);
        }
        0x7f if bits.bit(13) => return Flow::Stop,
        _ => {}
    }
    Flow::Next
}
