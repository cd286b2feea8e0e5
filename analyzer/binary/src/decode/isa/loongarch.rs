//! LA64.

use qperf_format::rule::{Register, TRAP_PC};

use super::bits::{Bits, relative};
use crate::decode::effect::{Effect, Flow};

const ZERO: Register = 0;
const RA: Register = 1;
const ERA: u32 = 6;

pub fn decode(code: &[u8], address: u64, effects: &mut Vec<Effect>) -> Option<(usize, Flow)> {
    let bits = Bits::word(code)?;
    // A far call is a pcaddu18i and a jirl through the same register.
    if let Some(jirl) = Bits::word(&code[4..])
        && bits.is(0xfe00_0000, 0x1e00_0000)
        && jirl.field(31, 26) == 0x13
        && jirl.register(9, 5) == bits.register(4, 0)
    {
        let upper = relative(address, i64::from(bits.signed(&[(24, 5)])) << 18);
        let target = relative(upper, jirl.signed(&[(25, 10)]) << 2);
        let is_call = jirl.register(4, 0) != ZERO;
        return Some((8, if is_call { Flow::Call(Some(target)) } else { Flow::Jump(target) }));
    }
    let target = |fields: &[_]| relative(address, bits.signed(fields) << 2);
    let flow = match (bits.field(31, 26), bits.register(4, 0), bits.register(9, 5)) {
        (0x10..=0x12, ..) => Flow::Branch(target(&[(4, 0), (25, 10)])),
        (0x13, ZERO, RA) => Flow::Return(RA),
        (0x13, ZERO, _) => Flow::Indirect,
        (0x13, ..) => Flow::Call(None),
        (0x14, ..) => Flow::Jump(target(&[(9, 0), (25, 10)])),
        (0x15, ..) => Flow::Call(Some(target(&[(9, 0), (25, 10)]))),
        (0x16..=0x1b, ..) => Flow::Branch(target(&[(25, 10)])),
        _ if bits.0 == 0x0648_3800 => Flow::TrapReturn,
        _ if bits.0 == 0 || bits.is(0xffff_8000, 0x002a_0000) => Flow::Stop,
        _ => {
            data(bits, effects);
            Flow::Next
        }
    };
    Some((4, flow))
}

fn data(bits: Bits, effects: &mut Vec<Effect>) {
    let (to, base, other) = (bits.register(4, 0), bits.register(9, 5), bits.register(14, 10));
    let immediate = bits.signed(&[(21, 10)]);
    let is_era = bits.field(23, 10) == ERA;
    let effect = match bits.0 {
        0x0015_0000..0x0015_0400 if base != ZERO => Effect::copy(to, base),
        0x0010_8000..0x0011_0000 => Effect::AddScaled { to, from: base, other, scale: 1 },
        0x0011_8000..0x0012_0000 => Effect::AddScaled { to, from: base, other, scale: -1 },
        0x02c0_0000..0x0300_0000 => Effect::Add { to, from: base, offset: immediate },
        0x0400_0000..0x0500_0000 if is_era && base == 0 => Effect::copy(to, TRAP_PC),
        0x0400_0000..0x0500_0000 if is_era && base == 1 => {
            effects.push(Effect::copy(TRAP_PC, to));
            Effect::Clobber(to)
        }
        0x2600_0000..0x2800_0000 => {
            Effect::transfer(!bits.bit(24), to, base, bits.signed(&[(23, 10)]) << 2)
        }
        0x28c0_0000..0x2900_0000 | 0x29c0_0000..0x2a00_0000 => {
            Effect::transfer(!bits.bit(24), to, base, immediate)
        }
        // Everything else that writes a general register: arithmetic, moves from floating-point
        // and control registers, upper immediates, narrow and indexed loads, and atomics.
        0..0x0100_0000
        | 0x0114_b400..0x0114_c000
        | 0x0200_0000..0x0500_0000
        | 0x1000_0000..0x2500_0000
        | 0x2800_0000..0x2900_0000
        | 0x2a00_0000..0x2ac0_0000
        | 0x3800_0000..0x3810_0000
        | 0x3820_0000..0x382c_0000
        | 0x3858_0000..0x3872_0000 => Effect::Clobber(to),
        _ => return,
    };
    if effect.written() != Some(ZERO) {
        effects.push(effect);
    }
}
