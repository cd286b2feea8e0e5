//! Decodes A64, the instruction set of AArch64, into its effects on registers and control flow.
//! Register 31 is the stack pointer in some instructions, and zero in the others.

use qperf_format::rule::{PAGE_TABLES, Register, TRAP_PC, USER_SP};

use super::bits::{Bits, relative};
use crate::decode::effect::{Effect, Flow};

const LINK: Register = 30;
const SP: Register = 31;
const ZERO: Register = 31;

// The two ways in which a load or store writes its base back: after the access, or before it.
const POST_INDEX: u32 = 1;
const PRE_INDEX: u32 = 3;

pub fn decode(code: &[u8], address: u64, effects: &mut Vec<Effect>) -> Option<(usize, Flow)> {
    let bits = Bits::word(code)?;
    match bits.field(28, 25) {
        0b0000 if bits.field(31, 16) == 0 => return Some((4, Flow::Stop)),
        0b1010 | 0b1011 => return Some((4, control(bits, address, effects))),
        0b1000 | 0b1001 | 0b0101 | 0b1101 => arithmetic(bits, effects),
        0b0100 | 0b0110 | 0b1100 | 0b1110 => memory(bits, effects),
        0b0111 | 0b1111 => floating_point(bits, effects),
        0b0010 => scalable_vector(bits, effects),
        _ => {}
    }
    Some((4, Flow::Next))
}

/// Clobbers an operand in which register 31 means zero.
fn clobber(register: Register, effects: &mut Vec<Effect>) {
    if register != ZERO {
        effects.push(Effect::Clobber(register));
    }
}

fn arithmetic(bits: Bits, effects: &mut Vec<Effect>) {
    let (to, from, other) = (bits.register(4, 0), bits.register(9, 5), bits.register(20, 16));
    let is_add_or_sub_immediate = bits.is(0x9f80_0000, 0x9100_0000);
    let is_move = bits.is(0xffe0_ffe0, 0xaa00_03e0) && other != ZERO;
    // Register 31 is the stack pointer in additions of an immediate, a tag or an extended register,
    // in logic with an immediate, and in `irg`, unless they set the flags.
    let can_write_sp = bits.is(0x3f80_0000, 0x1100_0000)
        || bits.is(0xbfc0_0000, 0x9180_0000)
        || bits.is(0x3f20_0000, 0x0b20_0000)
        || bits.is(0x1f80_0000, 0x1200_0000) && bits.field(30, 29) != 3
        || bits.is(0xffe0_fc00, 0x9ac0_1000);
    // These are `ccmp` and `ccmn`, then `rmif` and `setf`.
    let sets_only_flags = bits.is(0x1fe0_0000, 0x1a40_0000)
        || bits.is(0x3fe0_0000, 0x3a00_0000) && bits.field(15, 10) != 0;
    // The unwinder strips pointer authentication codes, so signing leaves a pointer the same.
    let signs_pointer = bits.is(0xffff_0000, 0xdac1_0000);
    if sets_only_flags || signs_pointer || to == ZERO && !can_write_sp {
        return;
    }
    effects.push(if is_add_or_sub_immediate {
        let amount = bits.unsigned(&[(21, 10)]) << if bits.bit(22) { 12 } else { 0 };
        Effect::Add { to, from, offset: if bits.bit(30) { -amount } else { amount } }
    } else if is_move {
        Effect::copy(to, other)
    } else {
        Effect::Clobber(to)
    });
}

/// Decodes floating point and SIMD. Only moves and conversions to integer write a general register.
fn floating_point(bits: Bits, effects: &mut Vec<Effect>) {
    let is_conversion = bits.is(0x5f20_fc00, 0x1e20_0000) || bits.is(0x5f20_0000, 0x1e00_0000);
    let is_element_move = bits.is(0xbfe0_ec00, 0x0e00_2c00);
    if is_conversion && !matches!(bits.field(18, 16), 2 | 3 | 7) || is_element_move {
        clobber(bits.register(4, 0), effects);
    }
}

fn scalable_vector(bits: Bits, effects: &mut Vec<Effect>) {
    const WRITE_GENERAL: [(u32, u32); 5] = [
        (0xffff_f000, 0x04bf_5000), // rdvl
        (0xff20_e000, 0x0420_e000), // cntb, incb, decb and their kin
        (0xff2e_e000, 0x0520_a000), // lasta, clasta and their kin
        (0xff3f_c000, 0x2520_8000), // cntp
        (0xff38_f800, 0x2528_8800), // incp, decp
    ];
    // `addvl` and `addpl` make room on the stack for vectors.
    if bits.is(0xffa0_f000, 0x0420_5000) {
        effects.push(Effect::Clobber(bits.register(4, 0)));
    } else if WRITE_GENERAL.iter().any(|&(mask, value)| bits.is(mask, value)) {
        clobber(bits.register(4, 0), effects);
    }
}

fn memory(bits: Bits, effects: &mut Vec<Effect>) {
    let (first, base, size) = (bits.register(4, 0), bits.register(9, 5), bits.field(31, 30));
    let (is_vector, operation, form) = (bits.bit(26), bits.field(23, 22), bits.field(11, 10));
    // Size 3 with operation 2 is a prefetch.
    let loads_general = !is_vector && operation != 0 && (size, operation) != (3, 2);
    match (bits.field(29, 27), bits.bit(24), bits.bit(21)) {
        (0b101, ..) => pair(bits, effects),
        (0b111, true, _) | (0b111, _, false) => {
            let (indexing, offset) = match bits.bit(24) {
                true => (0, bits.unsigned(&[(21, 10)]) << size),
                false => (form, bits.signed(&[(20, 12)])),
            };
            let is_general = loads_general || !is_vector && operation == 0;
            let access = Access { is_load: operation != 0, is_word: size == 3, indexing, offset };
            access.effects(is_general.then_some((first, 0)).as_slice(), base, effects);
        }
        // The address has a register for its offset.
        (0b111, ..) if form == 2 && !loads_general => {}
        // `ldraa` and `ldrab` can write the address back. The rest of this group are atomics.
        (0b111, ..) => {
            if form == PRE_INDEX {
                effects.push(Effect::bump(base, bits.signed(&[(22, 22), (20, 12)]) << 3));
            }
            clobber(first, effects);
        }
        (0b001, ..) if is_vector => vector_structure(bits, effects),
        (0b001, ..) => exclusive(bits, effects),
        // A load of a literal, unless it is a prefetch.
        (_, false, _) if !is_vector && size != 3 => clobber(first, effects),
        // `cpy` updates three registers as it copies memory, and `set` two as it fills memory.
        (_, true, false) if form == 1 => {
            let source = if operation == 3 { ZERO } else { bits.register(20, 16) };
            [first, base, source].into_iter().for_each(|register| clobber(register, effects));
        }
        (_, true, false) if loads_general => clobber(first, effects),
        // Stores and loads of memory tags.
        (_, true, true) if form & 1 == 1 => {
            effects.push(Effect::bump(base, bits.signed(&[(20, 12)]) << 4));
        }
        (_, true, true) if form == 0 && bits.bit(22) => clobber(first, effects),
        _ => {}
    }
}

fn pair(bits: Bits, effects: &mut Vec<Effect>) {
    let (first, base, size) = (bits.register(4, 0), bits.register(9, 5), bits.field(31, 30));
    let (is_vector, is_load) = (bits.bit(26), bits.bit(22));
    let scale = match size {
        _ if is_vector => 2 + size,
        // `stgp` counts in the 16 bytes that a tag covers.
        1 if !is_load => 4,
        _ => 2 + size / 2,
    };
    let mut moved = [(first, 0), (bits.register(14, 10), 8)];
    // Effects apply in order, so the base must be loaded last.
    if first == base {
        moved.reverse();
    }
    let (indexing, offset) = (bits.field(24, 23), bits.signed(&[(21, 15)]) << scale);
    let access = Access { is_load, is_word: size == 2, indexing, offset };
    access.effects(if is_vector { &[] } else { &moved }, base, effects);
}

/// A load or store at a constant offset from its base.
struct Access {
    is_load: bool,
    is_word: bool,
    /// This is `PRE_INDEX` or `POST_INDEX` if the offset is added to the base register.
    indexing: u32,
    offset: i32,
}

impl Access {
    /// Appends the effects. `moved` has each general register with its distance from the address.
    fn effects(&self, moved: &[(Register, i32)], base: Register, effects: &mut Vec<Effect>) {
        if self.indexing == PRE_INDEX {
            effects.push(Effect::bump(base, self.offset));
        }
        let start = if matches!(self.indexing, PRE_INDEX | POST_INDEX) { 0 } else { self.offset };
        for &(register, distance) in moved.iter().filter(|&&(register, _)| register != ZERO) {
            if self.is_word {
                effects.push(Effect::transfer(self.is_load, register, base, start + distance));
            } else if self.is_load {
                effects.push(Effect::Clobber(register));
            }
        }
        if self.indexing == POST_INDEX {
            effects.push(Effect::bump(base, self.offset));
        }
    }
}

/// Decodes exclusive and ordered accesses, and compare-and-swap.
fn exclusive(bits: Bits, effects: &mut Vec<Effect>) {
    let (first, second, status) =
        (bits.register(4, 0), bits.register(14, 10), bits.register(20, 16));
    let (is_ordered, is_load, is_pair) = (bits.bit(23), bits.bit(22), bits.bit(21));
    let written = match (is_ordered, is_load, is_pair) {
        (true, _, true) => [status, ZERO],                         // cas
        (false, _, true) if !bits.bit(31) => [status, status | 1], // casp
        (false, true, true) => [first, second],                    // ldxp
        (_, true, false) => [first, ZERO],                         // ldxr, ldar
        (false, false, _) => [status, ZERO],                       // stxr, stxp
        (true, false, false) => [ZERO, ZERO],                      // stlr
    };
    written.into_iter().for_each(|register| clobber(register, effects));
}

/// Decodes `ld1` to `st4`, which can add a register or the bytes accessed to their base.
fn vector_structure(bits: Bits, effects: &mut Vec<Effect>) {
    const REGISTERS: [i32; 11] = [4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2];
    if !bits.bit(23) {
        return;
    }
    let bytes = if bits.bit(24) {
        let element = match bits.field(15, 14) {
            3 => bits.field(11, 10),
            2 => 2 + bits.field(10, 10),
            small => small,
        };
        (1 + bits.unsigned(&[(13, 13), (21, 21)])) << element
    } else {
        let registers = REGISTERS.get(bits.field(15, 12) as usize).unwrap_or(&0);
        registers * if bits.bit(30) { 16 } else { 8 }
    };
    let (base, is_constant) = (bits.register(9, 5), bits.register(20, 16) == ZERO);
    effects.push(if is_constant { Effect::bump(base, bytes) } else { Effect::Clobber(base) });
}

fn control(bits: Bits, address: u64, effects: &mut Vec<Effect>) -> Flow {
    let target = |high, low| relative(address, bits.signed(&[(high, low)]) << 2);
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
        0xd5 => system(bits, effects),
        _ => {}
    }
    Flow::Next
}

/// Decodes moves from and to system registers, of which unwinding follows ELR_ELx and SP_EL0.
fn system(bits: Bits, effects: &mut Vec<Effect>) {
    const WRITE_TTBR0: u32 = 0xd518_2000;
    let (register, is_read) = (bits.register(4, 0), bits.bit(21));
    let followed = (bits.is(0xffd8_ffe0, 0xd518_4020).then_some(TRAP_PC))
        .or(bits.is(0xffdf_ffe0, 0xd518_4100).then_some(USER_SP));
    // Writing SPSel selects the other stack pointer.
    let writes_spsel = bits.is(0xffff_f0ff, 0xd500_40bf) || bits.is(0xffff_ffe0, 0xd518_4200);
    effects.extend(match (followed, is_read, register) {
        (_, true, ZERO) => None,
        (Some(system), true, _) => Some(Effect::copy(register, system)),
        (None, true, _) => Some(Effect::Clobber(register)),
        (Some(system), false, ZERO) => Some(Effect::Clobber(system)),
        (Some(system), false, _) => Some(Effect::copy(system, register)),
        (None, false, _) if bits.is(0xffff_ffe0, WRITE_TTBR0) => Some(Effect::Clobber(PAGE_TABLES)),
        (None, false, _) => writes_spsel.then_some(Effect::Clobber(SP)),
    });
}
