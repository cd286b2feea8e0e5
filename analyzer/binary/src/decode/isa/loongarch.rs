//! Decodes LA64, the instruction set of LoongArch, into its effects on registers and control flow.

use qperf_format::rule::{Register, TRAP_PC};

use super::bits::{Bits, relative};
use crate::decode::effect::{Effect, Flow};

const ZERO: Register = 0;
const RA: Register = 1;
/// The control register that holds the interrupted address.
const ERA: u32 = 6;

pub fn decode(code: &[u8], address: u64, effects: &mut Vec<Effect>) -> Option<(usize, Flow)> {
    let bits = Bits::word(code)?;
    // A far call is a pcaddu18i and a jirl through the same register.
    if let Some(jirl) = Bits::word(&code[4..])
        && bits.is(0xfe00_0000, 0x1e00_0000)
        && jirl.field(31, 26) == 0x13
        && let base @ 1.. = bits.register(4, 0)
        && jirl.register(9, 5) == base
    {
        let upper = relative(address, i64::from(bits.signed(&[(24, 5)])) << 18);
        let target = relative(upper, jirl.signed(&[(25, 10)]) << 2);
        let link = jirl.register(4, 0);
        effects.extend((base != link).then_some(Effect::Clobber(base)));
        return Some((8, jump(link, Some(target), effects)));
    }
    let target = |fields: &[_]| relative(address, bits.signed(fields) << 2);
    let flow = match (bits.field(31, 26), bits.register(4, 0), bits.register(9, 5)) {
        (0x10..=0x12, ..) => Flow::Branch(target(&[(4, 0), (25, 10)])),
        (0x13, ZERO, RA) => Flow::Return(RA),
        (0x13, link, _) => jump(link, None, effects),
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

fn jump(link: Register, target: Option<u64>, effects: &mut Vec<Effect>) -> Flow {
    match link {
        ZERO => return target.map_or(Flow::Indirect, Flow::Jump),
        RA => {}
        _ => effects.push(Effect::Clobber(link)),
    }
    Flow::Call(target)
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
        0x0400_0000..0x0500_0000 if is_era => {
            // `csrwr` writes all of the register, and `csrxchg` some of its bits.
            let era = if base == 1 { Effect::copy(TRAP_PC, to) } else { Effect::Clobber(TRAP_PC) };
            effects.push(era);
            Effect::Clobber(to)
        }
        0x2600_0000..0x2800_0000 => {
            Effect::transfer(!bits.bit(24), to, base, bits.signed(&[(23, 10)]) << 2)
        }
        0x28c0_0000..0x2900_0000 | 0x29c0_0000..0x2a00_0000 => {
            Effect::transfer(!bits.bit(24), to, base, immediate)
        }
        // `rdtime` also gives the counter's id.
        0x6000..0x6c00 => {
            effects.extend((base != ZERO).then_some(Effect::Clobber(base)));
            Effect::Clobber(to)
        }
        // `dbcl`, `syscall` and `hvcl` hold a code where others name a register.
        0x002a_8000..0x002c_0000 => return,
        // Everything else that writes a general register: arithmetic, moves from floating-point,
        // control and vector registers, upper immediates, the other loads, and atomics.
        0..0x0100_0000
        | 0x0114_b400..0x0114_c000
        | 0x0114_c800..0x0114_cc00
        | 0x0114_dc00..0x0114_e000
        | 0x0200_0000..0x0500_0000
        | 0x0640_0000..0x0644_0000
        | 0x0648_0000..0x0648_1000
        | 0x1000_0000..0x2500_0000
        | 0x2800_0000..0x2900_0000
        | 0x2a00_0000..0x2ac0_0000
        | 0x3800_0000..0x3810_0000
        | 0x3820_0000..0x382c_0000
        | 0x3857_0000..0x3872_0000
        | 0x3878_0000..0x387c_0000
        | 0x72ef_8000..0x72f0_0000
        | 0x72f3_8000..0x72f4_0000
        | 0x76ef_c000..0x76f0_0000
        | 0x76f3_c000..0x76f4_0000 => Effect::Clobber(to),
        _ => return,
    };
    if effect.written() != Some(ZERO) {
        effects.push(effect);
    }
}
