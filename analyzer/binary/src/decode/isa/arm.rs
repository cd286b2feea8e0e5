//! Decodes A32, the Arm code of the A and R profiles, into effects on registers and control flow.

use qperf_format::rule::{TRAP_PC, USER_LINK, USER_SP};

use super::arm_memory::{
    LINK, PC, SP, Transfer, block, clobber, coprocessor, exception_state, listed,
    return_to_other_bank, vector_structure,
};
use super::bits::{Bits, relative};
use crate::decode::effect::{Effect, Flow};

const ALWAYS: u32 = 0xe;
const UNCONDITIONAL: u32 = 0xf;

pub fn decode(code: &[u8], address: u64, effects: &mut Vec<Effect>) -> Option<(usize, Flow)> {
    let (bits, first) = (Bits::word(code)?, effects.len());
    // Branches count from eight bytes past the instruction.
    let target = relative(address + 8, bits.signed(&[(23, 0)]) << 2) & u64::from(u32::MAX);
    let flow = match bits.field(31, 28) {
        UNCONDITIONAL => unconditional(bits, target, effects),
        ALWAYS => if_taken(bits, target, effects),
        _ => conditional(if_taken(bits, target, effects), effects.split_off(first), effects),
    };
    Some((4, flow))
}

/// Decodes a conditional instruction, given its flow and its effects when the condition is met.
fn conditional(flow: Flow, if_met: Vec<Effect>, effects: &mut Vec<Effect>) -> Flow {
    let changes =
        |effect: &&Effect| !matches!(effect, Effect::Add { to, from, offset: 0 } if to == from);
    let written = if_met.iter().filter(changes).filter_map(|effect| effect.written());
    match flow {
        Flow::Jump(target) => return Flow::Branch(target),
        Flow::Call(_) => return flow,
        // Compilers change `sp` conditionally only just before a return, so that is ignored.
        Flow::Next if written.clone().all(|it| it != SP) => {
            effects.extend(written.map(Effect::Clobber))
        }
        // The cases of a jump table follow the jump.
        Flow::Indirect => return Flow::MaybeIndirect,
        _ => {}
    }
    Flow::Next
}

fn unconditional(bits: Bits, target: u64, effects: &mut Vec<Effect>) -> Flow {
    match bits.field(27, 25) {
        // `cps` with a mode, whose stack pointer and link register are its own.
        0b000 if bits.is(0x0ff3_0020, 0x0102_0000) => clobber([SP, LINK], effects),
        0b010 if bits.is(0x0110_0000, 0) => vector_structure(bits, effects),
        0b100 => return exception_state(block(bits, 2, bits.bit(23), bits.bit(24)), effects),
        0b101 => return Flow::Call(Some(target + 2 * u64::from(bits.bit(24)))),
        0b110 | 0b111 => coprocessor(bits, effects),
        _ => {}
    }
    Flow::Next
}

fn if_taken(bits: Bits, target: u64, effects: &mut Vec<Effect>) -> Flow {
    // Other instructions use the encodings of comparisons that would not set the flags.
    let is_other = bits.is(0x0190_0000, 0x0100_0000);
    match bits.field(27, 25) {
        0b000 if bits.is(0xf0, 0x90) => multiply_or_exclusive(bits, effects),
        0b000 if bits.is(0x90, 0x90) => return half_or_dual(bits, effects),
        0b000 if is_other => return miscellaneous(bits, effects),
        0b001 if is_other && !bits.bit(21) => clobber([bits.register(15, 12)], effects),
        // Processors without `cps` change their mode with `msr` of a constant.
        0b001 if is_other && bits.bit(16) && !bits.bit(22) => clobber([SP, LINK], effects),
        0b001 if is_other => {}
        0b000 | 0b001 => return arithmetic(bits, effects),
        0b011 if bits.bit(4) => return media(bits, effects),
        0b010 | 0b011 => {
            let amount = (!bits.bit(25)).then(|| bits.unsigned(&[(11, 0)]));
            return indexed(bits, amount, bits.bit(20), usize::from(!bits.bit(22)), effects);
        }
        0b100 => return multiple(bits, effects),
        0b101 if bits.bit(24) => return Flow::Call(Some(target)),
        0b101 => return Flow::Jump(target),
        _ => coprocessor(bits, effects),
    }
    Flow::Next
}

fn arithmetic(bits: Bits, effects: &mut Vec<Effect>) -> Flow {
    const SUB: u32 = 2;
    const ADD: u32 = 4;
    const MOV: u32 = 13;
    let (to, from) = (bits.register(15, 12), bits.register(19, 16));
    let amount = bits.unsigned(&[(7, 0)]).rotate_right(2 * bits.field(11, 8));
    let sum = match (bits.field(24, 21), bits.bit(25)) {
        (8..=11, _) => return Flow::Next,
        (ADD, true) => Some((from, amount)),
        (SUB, true) => Some((from, amount.wrapping_neg())),
        (MOV, false) if bits.field(11, 4) == 0 => Some((bits.register(3, 0), 0)),
        _ => None,
    };
    let sum = sum.filter(|&(from, _)| from != PC);
    let write =
        |to| sum.map_or(Effect::Clobber(to), |(from, offset)| Effect::Add { to, from, offset });
    match to {
        PC if bits.bit(20) => {
            effects.push(write(TRAP_PC));
            return return_to_other_bank(effects);
        }
        PC if sum == Some((LINK, 0)) => return Flow::Return(LINK),
        PC => return Flow::Indirect,
        _ => effects.push(write(to)),
    }
    Flow::Next
}

fn miscellaneous(bits: Bits, effects: &mut Vec<Effect>) -> Flow {
    let (upper, lower) = (bits.register(19, 16), bits.register(15, 12));
    match (bits.field(7, 4), bits.field(22, 21)) {
        (8.., 2) => clobber([upper, lower], effects),
        (8.., _) => clobber([upper], effects),
        (1 | 2, 1) if bits.register(3, 0) == LINK => return Flow::Return(LINK),
        (1 | 2, 1) => return Flow::Indirect,
        (3, 1) => return Flow::Call(None),
        // `eret`, which in hypervisor mode takes its address from a register of its own.
        (6, 3) => {
            effects.push(Effect::Clobber(TRAP_PC));
            return return_to_other_bank(effects);
        }
        (0, 1 | 3) | (7, _) => {}
        _ => clobber([lower], effects),
    }
    Flow::Next
}

fn multiply_or_exclusive(bits: Bits, effects: &mut Vec<Effect>) {
    let (upper, lower) = (bits.register(19, 16), bits.register(15, 12));
    match bits.field(24, 20) {
        0..=3 | 6 => clobber([upper], effects),
        4..16 => clobber([upper, lower], effects),
        // `ldrexd`
        0b11011 => clobber([lower, lower | 1], effects),
        _ => clobber([lower], effects),
    }
}

fn media(bits: Bits, effects: &mut Vec<Effect>) -> Flow {
    let (upper, lower) = (bits.register(19, 16), bits.register(15, 12));
    match bits.field(24, 20) {
        0b11111 if bits.field(7, 5) == 7 => return Flow::Stop,
        0b10100 => clobber([upper, lower], effects),
        0b10000..=0b11000 => clobber([upper], effects),
        _ => clobber([lower], effects),
    }
    Flow::Next
}

fn half_or_dual(bits: Bits, effects: &mut Vec<Effect>) -> Flow {
    let amount = bits.bit(22).then(|| bits.unsigned(&[(11, 8), (3, 0)]));
    match !bits.bit(20) && bits.bit(6) {
        true => indexed(bits, amount, !bits.bit(5), 2, effects),
        false => indexed(bits, amount, bits.bit(20), 0, effects),
    }
}

/// Decodes a load or store of `words` whole registers, or of part of a register if that is zero.
/// `amount` is the offset, or `None` if a register holds the offset.
fn indexed(
    bits: Bits,
    amount: Option<i32>,
    is_load: bool,
    words: usize,
    effects: &mut Vec<Effect>,
) -> Flow {
    let (base, first, steps_first) = (bits.register(19, 16), bits.register(15, 12), bits.bit(24));
    let (registers, writes_back) = ((first..=PC).take(words.max(1)), !steps_first || bits.bit(21));
    let amount = amount.map(|amount| if bits.bit(23) { amount } else { -amount });
    if words > 0
        && let Some(amount) = amount
    {
        let offset = if steps_first { amount } else { 0 };
        let step = if writes_back { amount } else { 0 };
        return Transfer { is_load, base, offset, step }.of(registers, effects);
    }
    let step = amount.map_or(Effect::Clobber(base), |amount| Effect::bump(base, amount));
    if words > 0 && !steps_first {
        Transfer { is_load, base, offset: 0, step: 0 }.of(registers, effects);
    } else if is_load {
        clobber(registers, effects);
    }
    effects.extend(writes_back.then_some(step));
    if is_load && first == PC { Flow::Indirect } else { Flow::Next }
}

/// Decodes `ldm` and `stm`. The form with a `^` returns from an exception if it loads the program
/// counter, and otherwise transfers the registers of user mode.
fn multiple(bits: Bits, effects: &mut Vec<Effect>) -> Flow {
    let list = bits.field(15, 0);
    let transfer = block(bits, list.count_ones(), bits.bit(23), bits.bit(24));
    let returns = bits.bit(22) && transfer.is_load && bits.bit(PC.into());
    let is_users = bits.bit(22) && !returns;
    let registers = listed(list).map(|register| match register {
        PC if returns => TRAP_PC,
        SP if is_users => USER_SP,
        LINK if is_users => USER_LINK,
        _ => register,
    });
    match transfer.of(registers, effects) {
        // A handler that loads its stack pointer too returns to code in its own mode.
        _ if returns && bits.bit(SP.into()) => Flow::TrapReturn,
        _ if returns => return_to_other_bank(effects),
        flow => flow,
    }
}
