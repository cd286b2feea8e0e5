//! Tells how an instruction moves the stack pointer, so that `--memory` knows where to read that register.
//!
//! An instruction that is wrongly taken for a move only costs a read, so the tests here are generous.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackMove {
    /// The stack grows by a constant.
    Push,
    /// The stack shrinks.
    Pop,
    /// The stack grows or shrinks by an amount that is computed, as for `alloca` or to align a frame.
    Adjust,
    /// The pointer gets a value that may be in another stack.
    Load,
}

use StackMove::{Adjust, Load, Pop, Push};

fn word(bytes: &[u8]) -> u32 {
    bytes.iter().take(4).rev().fold(0, |word, &byte| word << 8 | u32::from(byte))
}

fn push_if(is_downward: bool) -> StackMove {
    if is_downward { Push } else { Pop }
}

pub(super) fn riscv(bytes: &[u8]) -> Option<StackMove> {
    const SP: u32 = 2;
    let bits = word(bytes);
    let [to, first, second] = [7, 15, 20].map(|at| bits >> at & 31);
    if bits & 3 != 3 {
        let (is_high, has_source) = (bits & 1 << 12 != 0, bits & 0x7c != 0);
        return Some(match (bits & 3, bits >> 13 & 7) {
            // This arm has cm.push and the forms of cm.pop.
            (2, 5) if bits & 0x1900 == 0x1800 => push_if(bits & 0x600 == 0),
            _ if to != SP => return None,
            (1, 0 | 3) => push_if(is_high),
            (2, 4) if has_source && is_high => Adjust,
            (2, 4) if has_source => Load,
            (1, 1 | 2) | (2, 0 | 2 | 3) => Load,
            _ => return None,
        });
    }
    let is_negative = bits >> 31 != 0;
    Some(match (bits & 0x7f, bits >> 12 & 7) {
        _ if to != SP => return None,
        (0x13, 0) if first == SP => push_if(is_negative),
        (0x13, 7) if first == SP && is_negative => Adjust,
        (0x33, 0 | 7) if first == SP || second == SP => Adjust,
        (0x03 | 0x13 | 0x17 | 0x1b | 0x2f | 0x33 | 0x37 | 0x3b | 0x73, _) => Load,
        _ => return None,
    })
}

pub(super) fn aarch64(bytes: &[u8]) -> Option<StackMove> {
    let bits = word(bytes);
    let (is, bit) = (|mask, value| bits & mask == value, |at: u32| bits >> at & 1 != 0);
    Some(match () {
        _ if is(0xbf80_03ff, 0x9100_03ff) => push_if(bit(30)),
        // Linux's vectors add any register to the pointer to test it, so a sum is never read.
        _ if is(0xffe0_03ff, 0x8b20_03ff) => Pop,
        _ if is(0xffe0_03ff, 0xcb20_03ff) || is(0xffa0_f81f, 0x0420_501f) => Adjust,
        _ if is(0xbf80_001f, 0x9100_001f) || is(0xbfe0_001f, 0x8b20_001f) => Load,
        _ if is(0x9f80_001f, 0x9200_001f) && !(bit(30) && bit(29)) => Load,
        // These loads and stores, of a pair and of one register, write their base back.
        _ if is(0x3a80_03e0, 0x2880_03e0) => push_if(bit(21)),
        _ if is(0x3b20_07e0, 0x3800_07e0) => push_if(bit(20)),
        // An msr to spsel chooses another stack pointer.
        _ if is(0xffff_f0ff, 0xd500_40bf) || is(0xffff_ffe0, 0xd518_4200) => Load,
        _ => return None,
    })
}

pub(super) fn x86(bytes: &[u8]) -> Option<StackMove> {
    let is_prefix =
        |it: &&u8| matches!(it, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    let (rex, code) = match &bytes[bytes.iter().take_while(is_prefix).count()..] {
        [rex @ 0x40..=0x4f, code @ ..] => (*rex, code),
        code => (0, code),
    };
    let (&opcode, rest) = code.split_first()?;
    let [operands, next] = [0, 1].map(|index| rest.get(index).copied().unwrap_or(0));
    let (has_low_base, operation) = (rex & 1 == 0, operands >> 3 & 7);
    // The byte of operands has two fields that can name the stack pointer.
    let (is_register, is_operand) =
        (operation == 4 && rex & 4 == 0, operands & 0xc7 == 0xc4 && has_low_base);
    let is_negative = bytes.last()? & 0x80 != 0;
    Some(match (opcode, operation) {
        (0x5c | 0x94 | 0xbc, _) if has_low_base => Load,
        (0x06 | 0x0e | 0x16 | 0x1e | 0x50..=0x57 | 0x60 | 0x68 | 0x6a | 0x9a | 0x9c, _) => Push,
        (0xc8 | 0xe8, _) | (0xff, 2 | 3 | 6) => Push,
        (0x07 | 0x17 | 0x1f | 0x58..=0x5f | 0x61 | 0x8f | 0x9d | 0xc2 | 0xc3 | 0xca | 0xcb, _) => {
            Pop
        }
        (0x0f, _) => match operands {
            0xa0 | 0xa8 => Push,
            0xa1 | 0xa9 => Pop,
            0x20 | 0xb2 => Load,
            _ => return None,
        },
        (0x81 | 0x83, 0 | 5) if is_operand => push_if(is_negative == (operation == 0)),
        (0x81 | 0x83, 4) | (0x01 | 0x21 | 0x29, _) if is_operand => Adjust,
        (0x03 | 0x23 | 0x2b, _) if is_register => Adjust,
        (0x8d, _) if is_register && operands & 7 == 4 && next & 7 == 4 && has_low_base => Adjust,
        (0x81 | 0x83, ..7) | (0x09 | 0x31 | 0x87 | 0x89 | 0xc7, _) if is_operand => Load,
        (0x0b | 0x33 | 0x87 | 0x8b | 0x8d, _) if is_register => Load,
        (0xc9, _) => Load,
        _ => return None,
    })
}

pub(super) fn loongarch(bytes: &[u8]) -> Option<StackMove> {
    const SP: u32 = 3;
    let bits = word(bytes);
    let is_from_sp = bits >> 5 & 31 == SP;
    Some(match bits >> 22 {
        _ if bits & 31 != SP => return None,
        // The first arm is addi.d. The next two have arithmetic on registers, addu16i.d and bstrins.d.
        0x0b if is_from_sp => push_if(bits & 1 << 21 != 0),
        0x00 | 0x40..0x50 if is_from_sp => Adjust,
        0x02 => Adjust,
        ..0x20 | 0x40..0x80 | 0x90..0x94 | 0x98..0x9c | 0xa0..0xa4 | 0xe0 => Load,
        _ => return None,
    })
}

pub(super) fn thumb(bytes: &[u8]) -> Option<StackMove> {
    let bits = word(bytes);
    let (is, bit) = (|mask, value| bits & mask == value, |at: u32| bits >> at & 1 != 0);
    let is_arithmetic = is(0x8f00_f800, 0x0d00_f000) || is(0x0f00_fe00, 0x0d00_ea00);
    Some(match () {
        _ if is(0xfe00, 0xb400) || is(0xff80, 0xb080) => Push,
        _ if is(0xfe00, 0xbc00) || is(0xff80, 0xb000) => Pop,
        _ if is(0xff87, 0x4485) => Adjust,
        _ if is(0xff87, 0x4685) || is(0xf000_ff70, 0xd000_f850) => Load,
        // These transfers write their base back. They move several registers, floats, or one register.
        _ if is(0xfe2f, 0xe82d) || is(0xfe2f, 0xec2d) => push_if(!bit(7)),
        _ if is(0x0900_fe8f, 0x0900_f80d) => push_if(!bit(25)),
        _ if is_arithmetic && (is(0xfbef, 0xf1ad) || is(0xfbff, 0xf2ad)) => Push,
        _ if is_arithmetic && (is(0xfbef, 0xf10d) || is(0xfbff, 0xf20d)) => Pop,
        _ if is_arithmetic && is(0xf, 0xd) && !is(0xfa00, 0xf200) => Adjust,
        _ if is_arithmetic => Load,
        // These are ldrd, mrc, mrs and mla with the pointer as their target.
        _ if is(0xf000_fe50, 0xd000_e850) || is(0x0f00_fe50, 0x0d00_e850) => Load,
        _ if is(0xf010_ff10, 0xd010_ee10) || is(0xff00_ffe0, 0x8d00_f3e0) => Load,
        _ if is(0x0f00_fff0, 0x0d00_fb00) => Load,
        // An msr can set a stack pointer, and an msr or a cps can change to a mode that has its own.
        _ if is(0xf07e_ffe0, 0x8008_f380) || is(0xf07f_ffe0, 0x8014_f380) => Load,
        _ if is(0xf1ff_ffe0, 0x8100_f380) || is(0xf900_ffff, 0x8100_f3af) => Load,
        _ => return None,
    })
}

pub(super) fn arm(bytes: &[u8]) -> Option<StackMove> {
    let bits = word(bytes);
    let (is, bit) = (|mask, value| bits & mask == value, |at: u32| bits >> at & 1 != 0);
    let is_double = is(0x0e4f_0090, 0x004d_0090) && !is(0x60, 0);
    Some(match () {
        // A cps or an msr changes to a mode that has its own pointer, and the rest are loads into it.
        _ if is(0xfff2_0020, 0xf102_0000) || is(0x0df1_f000, 0x0121_f000) => Load,
        _ if is(0x0c10_f000, 0x0410_d000) && !is(0x0200_0010, 0x0200_0010) => Load,
        _ if is(0x0e50_2000, 0x0810_2000) => Load,
        // These transfers write their base back. They move several registers, floats, or one or two.
        _ if is(0x0e2f_0000, 0x082d_0000) || is(0x0e2f_0e00, 0x0c2d_0a00) => push_if(!bit(23)),
        _ if (is(0x0c0f_0000, 0x040d_0000) || is_double) && (bit(21) || !bit(24)) => {
            push_if(!bit(23))
        }
        // A bfc aligns a frame. The next arm has mrc, mul and mla with the pointer as their target.
        _ if is(0x0fe0_f070, 0x07c0_d010) => Adjust,
        _ if is(0x0f10_f010, 0x0e10_d010) || is(0x0fcf_00f0, 0x000d_0090) => Load,
        _ if !is(0x0c00_f000, 0x0000_d000) => return None,
        _ if is(0x03ef_0000, 0x024d_0000) => Push,
        _ if is(0x03ef_0000, 0x028d_0000) => Pop,
        _ if is(0x000f_0000, 0x000d_0000) && !is(0x0190_0000, 0x0100_0000) => Adjust,
        _ => Load,
    })
}
