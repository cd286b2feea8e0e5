//! Decodes RISC-V with the Zcmp and Zcmt extensions, which push and pop registers and jump through
//! a table. Their instructions reuse the encodings of `c.fsdsp`.

use qperf_format::rule::Register;

use super::bits::Bits;
use super::riscv::{self, RA, SP};
use crate::decode::effect::{Effect, Flow};

const A0: Register = 10;
const A1: Register = 11;
/// The registers that `cm.push` can save: `ra`, then `s0` to `s11`.
const SAVED: [Register; 13] = [RA, 8, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27];

pub fn decode<const WORD: u8>(
    code: &[u8],
    address: u64,
    effects: &mut Vec<Effect>,
) -> Option<(usize, Flow)> {
    let bits = Bits::half(code)?;
    if !bits.is(0xe003, 0xa002) {
        return riscv::decode::<WORD>(code, address, effects);
    }
    let [first, second] = [bits.field(9, 7), bits.field(4, 2)].map(|it| SAVED[1 + it as usize]);
    let flow = match bits.field(12, 10) {
        // The first 32 entries of the table are for `cm.jt`, and the rest for `cm.jalt`.
        0 if bits.field(9, 2) < 32 => Flow::Indirect,
        0 => Flow::Call(None),
        3 => {
            let pairs = [(first, A0), (second, A1)];
            let copy = |(saved, argument)| match bits.bit(6) {
                true => Effect::copy(argument, saved),
                false => Effect::copy(saved, argument),
            };
            effects.extend(pairs.map(copy));
            Flow::Next
        }
        6 | 7 if bits.field(7, 4) >= 4 => push_or_pop(bits, WORD.into(), effects),
        _ => Flow::Stop,
    };
    Some((2, flow))
}

/// Decodes `cm.push` and the forms of `cm.pop`. The list's last register is highest in the frame.
fn push_or_pop(bits: Bits, word: i32, effects: &mut Vec<Effect>) -> Flow {
    // No list ends at `s10`, so the last encoding adds both `s10` and `s11`.
    let count = if bits.field(7, 4) == 15 { 13 } else { bits.unsigned(&[(7, 4)]) - 3 };
    let size = (count * word + 15) / 16 * 16 + 16 * bits.unsigned(&[(3, 2)]);
    let (is_pop, returns) = (bits.field(10, 9) != 0, bits.bit(10));
    let lowest = if is_pop { size } else { 0 } - count * word;
    let slots = SAVED.into_iter().zip(0..count);
    effects.extend(slots.map(|(it, slot)| Effect::transfer(is_pop, it, SP, lowest + slot * word)));
    effects.push(Effect::bump(SP, if is_pop { size } else { -size }));
    effects.extend((returns && !bits.bit(9)).then_some(Effect::Set { to: A0, value: 0 }));
    if returns { Flow::Return(RA) } else { Flow::Next }
}
