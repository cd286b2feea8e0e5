//! Decodes RV32 and RV64, with compressed instructions, into their effects on registers and control
//! flow. `WORD` is the number of bytes in a register.

use qperf_format::rule::{PAGE_TABLES, Register, TRAP_PC};

use super::bits::{Bits, relative};
use crate::decode::effect::{Effect, Flow};

const ZERO: Register = 0;
pub const RA: Register = 1;
pub const SP: Register = 2;
const SEPC: u32 = 0x141;
const SATP: u32 = 0x180;
const MEPC: u32 = 0x341;

pub fn decode<const WORD: u8>(
    code: &[u8],
    address: u64,
    effects: &mut Vec<Effect>,
) -> Option<(usize, Flow)> {
    let mut emit = |effect: Effect| {
        if effect.written() != Some(ZERO) {
            effects.push(effect);
        }
    };
    let half = Bits::half(code)?;
    if !half.is(3, 3) {
        return Some((2, compressed(half, WORD, address, emit)));
    }
    let bits = Bits::word(code)?;
    // A far call is an auipc and a jalr through the same register.
    if let Some(jalr) = Bits::word(&code[4..])
        && bits.is(0x7f, 0x17)
        && jalr.is(0x707f, 0x67)
        && let base @ 1.. = bits.register(11, 7)
        && jalr.register(19, 15) == base
    {
        let page = relative(address, bits.signed(&[(31, 12)]) << 12);
        let target = relative(page, jalr.signed(&[(31, 20)])) & u64::MAX >> (64 - 8 * WORD);
        let link = jalr.register(11, 7);
        if base != link {
            emit(Effect::Clobber(base));
        }
        return Some((8, jump(link, Some(target), &mut emit)));
    }
    Some((4, full(bits, WORD, address, emit)))
}

fn jump(link: Register, target: Option<u64>, emit: &mut impl FnMut(Effect)) -> Flow {
    match link {
        ZERO => return target.map_or(Flow::Indirect, Flow::Jump),
        RA => {}
        // Another link register means millicode, which may make or drop the caller's frame.
        _ => [link, SP].map(Effect::Clobber).into_iter().for_each(emit),
    }
    Flow::Call(target)
}

/// Decodes a 32-bit instruction, by its opcode and `funct3`.
fn full(bits: Bits, word: u8, address: u64, mut emit: impl FnMut(Effect)) -> Flow {
    let (to, base, other) = (bits.register(11, 7), bits.register(19, 15), bits.register(24, 20));
    let (function, immediate) = (bits.field(14, 12), bits.signed(&[(31, 20)]));
    let is_word = 1 << function == word;
    let is_trap_pc = matches!(bits.field(31, 20), SEPC | MEPC);
    match (bits.field(6, 0), function) {
        // `addiw` finishes a 32-bit constant, for which it is an addition like any other.
        (0x13 | 0x1b, 0) if base == ZERO => emit(Effect::Set { to, value: immediate }),
        (0x13 | 0x1b, 0) => emit(Effect::Add { to, from: base, offset: immediate }),
        (0x37, _) => emit(Effect::Set { to, value: bits.signed(&[(31, 12)]) << 12 }),
        (0x33, 0) if bits.is(0xbe00_0000, 0) => {
            let scale = if bits.bit(30) { -1 } else { 1 };
            emit(Effect::AddScaled { to, from: base, other, scale });
        }
        (0x03, _) if is_word => emit(Effect::Load { to, base, offset: immediate }),
        (0x23, _) if is_word => {
            emit(Effect::Store { from: other, base, offset: bits.signed(&[(31, 25), (11, 7)]) })
        }
        (0x6f, _) => {
            let distance = bits.signed(&[(31, 31), (19, 12), (20, 20), (30, 21)]) << 1;
            return jump(to, Some(relative(address, distance)), &mut emit);
        }
        (0x67, _) if (to, base) == (ZERO, RA) => return Flow::Return(RA),
        (0x67, _) => return jump(to, None, &mut emit),
        (0x63, _) => {
            let distance = bits.signed(&[(31, 31), (7, 7), (30, 25), (11, 8)]) << 1;
            return Flow::Branch(relative(address, distance));
        }
        (0x73, 0) if bits.is(0xdfff_ffff, 0x1020_0073) => return Flow::TrapReturn,
        (0x73, 1) if bits.0 == 0xc000_1073 => return Flow::Stop,
        (0x73, 1) if is_trap_pc => {
            emit(Effect::copy(TRAP_PC, base));
            emit(Effect::Clobber(to));
        }
        (0x73, 1) if bits.field(31, 20) == SATP => {
            [PAGE_TABLES, to].map(Effect::Clobber).into_iter().for_each(emit)
        }
        (0x73, 2) if is_trap_pc && base == ZERO => emit(Effect::copy(to, TRAP_PC)),
        (0x73, 2 | 3 | 5..) if is_trap_pc => {
            [TRAP_PC, to].map(Effect::Clobber).into_iter().for_each(emit)
        }
        // Of the floating-point and vector instructions, only comparisons, conversions, moves,
        // counts and `vsetvl` write a general register.
        (0x53, _) if matches!(bits.field(31, 27), 0x14 | 0x18 | 0x1c) => emit(Effect::Clobber(to)),
        (0x57, 2) if bits.field(31, 26) == 0x10 => emit(Effect::Clobber(to)),
        (0x57, 7) => emit(Effect::Clobber(to)),
        (0x07 | 0x0f | 0x23 | 0x27 | 0x43..=0x57, _) => {}
        _ => emit(Effect::Clobber(to)),
    }
    Flow::Next
}

/// Decodes a 16-bit instruction, by its quadrant and `funct3`.
fn compressed(bits: Bits, word: u8, address: u64, mut emit: impl FnMut(Effect)) -> Flow {
    let (to, other) = (bits.register(11, 7), bits.register(6, 2));
    let (short_base, short) = (8 + bits.register(9, 7), 8 + bits.register(4, 2));
    let immediate = bits.signed(&[(12, 12), (6, 2)]);
    let (function, is_wide) = (bits.field(15, 13), word == 8);
    let is_word = 1 << (function & 3) == word;
    let scaled = |wide: &[_], narrow: &[_]| {
        bits.unsigned(if is_wide { wide } else { narrow }) * i32::from(word)
    };
    let jump_target = || {
        let fields = [(12, 12), (8, 8), (10, 9), (6, 6), (7, 7), (2, 2), (11, 11), (5, 3)];
        relative(address, bits.signed(&fields) << 1)
    };
    match (bits.field(1, 0), function) {
        _ if bits.0 == 0 => return Flow::Stop,
        (0, 0) => {
            let offset = bits.unsigned(&[(10, 7), (12, 11), (5, 5), (6, 6)]) << 2;
            emit(Effect::Add { to: short, from: SP, offset });
        }
        (0, _) if is_word => {
            let offset = scaled(&[(6, 5), (12, 10)], &[(5, 5), (12, 10), (6, 6)]);
            emit(Effect::transfer(function < 4, short, short_base, offset));
        }
        (0, 2) => emit(Effect::Clobber(short)),
        (0, 4) if !bits.bit(11) => emit(Effect::Clobber(short)),
        (1, 1) if !is_wide => return Flow::Call(Some(jump_target())),
        (1, 0 | 1) => emit(Effect::bump(to, immediate)),
        (1, 2) => emit(Effect::Set { to, value: immediate }),
        (1, 3) if to == SP => {
            emit(Effect::bump(SP, bits.signed(&[(12, 12), (4, 3), (5, 5), (2, 2), (6, 6)]) << 4))
        }
        (1, 3) => emit(Effect::Set { to, value: immediate << 12 }),
        (1, 4) => emit(Effect::Clobber(short_base)),
        (1, 5) => return Flow::Jump(jump_target()),
        (1, _) => {
            let distance = bits.signed(&[(12, 12), (6, 5), (2, 2), (11, 10), (4, 3)]) << 1;
            return Flow::Branch(relative(address, distance));
        }
        (2, 2 | 3) if is_word => {
            let offset = scaled(&[(4, 2), (12, 12), (6, 5)], &[(3, 2), (12, 12), (6, 4)]);
            emit(Effect::Load { to, base: SP, offset });
        }
        (2, 6 | 7) if is_word => {
            let offset = scaled(&[(9, 7), (12, 10)], &[(8, 7), (12, 9)]);
            emit(Effect::Store { from: other, base: SP, offset });
        }
        (2, 0 | 2) => emit(Effect::Clobber(to)),
        (2, 4) => match (bits.bit(12), to, other) {
            (false, RA, ZERO) => return Flow::Return(RA),
            (false, _, ZERO) => return Flow::Indirect,
            (false, ..) => emit(Effect::copy(to, other)),
            (true, ZERO, ZERO) => {}
            (true, _, ZERO) => return Flow::Call(None),
            (true, ..) => emit(Effect::AddScaled { to, from: to, other, scale: 1 }),
        },
        _ => {}
    }
    Flow::Next
}
