//! Decodes what Arm and Thumb code have in common: register transfers, and returns from exceptions.

use qperf_format::rule::{Register, TRAP_PC, USER_LINK, USER_SP};

use super::bits::Bits;
use crate::decode::effect::{Effect, Flow};

pub const SP: Register = 13;
pub const LINK: Register = 14;
pub const PC: Register = 15;

pub fn listed(list: u32) -> impl Iterator<Item = Register> {
    (0..16).filter(move |register| list >> register & 1 == 1)
}

/// Clobbers the registers, except for the program counter, whose writes are a [`Flow`].
pub fn clobber(registers: impl IntoIterator<Item = Register>, effects: &mut Vec<Effect>) {
    effects.extend(registers.into_iter().filter(|&register| register != PC).map(Effect::Clobber));
}

/// A load or store of whole registers, which lie one after the other from `base + offset` on.
pub struct Transfer {
    pub is_load: bool,
    pub base: Register,
    pub offset: i32,
    /// How many bytes are added to the base register (writeback).
    pub step: i32,
}

impl Transfer {
    /// Decodes `push` or `pop`.
    pub fn on_stack(is_load: bool, list: u32, effects: &mut Vec<Effect>) -> Flow {
        let size = 4 * list.count_ones() as i32;
        let (offset, step) = if is_load { (0, size) } else { (-size, -size) };
        Self { is_load, base: SP, offset, step }.of(listed(list), effects)
    }

    pub fn of(self, list: impl IntoIterator<Item = Register>, effects: &mut Vec<Effect>) -> Flow {
        let Self { is_load, base, offset, step } = self;
        let (mut flow, mut load_of_base, mut loads_sp) = (Flow::Next, None, false);
        for (register, offset) in list.into_iter().zip((offset..).step_by(4)) {
            let effect = Effect::transfer(is_load, register, base, offset);
            loads_sp |= register == SP;
            match register {
                // A function may restore its stack pointer in the same instruction.
                PC if is_load && (base == SP && step > 0 || loads_sp) => {
                    effects.push(effect);
                    flow = Flow::Return(PC);
                }
                PC if is_load => flow = Flow::Indirect,
                _ if base == PC => clobber(is_load.then_some(register), effects),
                // Effects apply in order, so the base must be loaded last.
                _ if is_load && register == base => load_of_base = Some(effect),
                _ => effects.push(effect),
            }
        }
        effects.extend(load_of_base.or((step != 0).then_some(Effect::bump(base, step))));
        flow
    }
}

/// Decodes coprocessor instructions, which include floating-point `vpush`, `vpop` and `vmov`.
pub fn coprocessor(bits: Bits, effects: &mut Vec<Effect>) {
    let (base, register, is_read) = (bits.register(19, 16), bits.register(15, 12), bits.bit(20));
    match bits.field(25, 21) {
        0b00010 if is_read => clobber([register, base], effects),
        0..0b10000 if bits.bit(21) => {
            let step = bits.unsigned(&[(7, 0)]) * if bits.bit(23) { 4 } else { -4 };
            effects.push(Effect::bump(base, step));
        }
        0b10000..0b11000 if is_read && bits.bit(4) => clobber([register], effects),
        _ => {}
    }
}

/// The transfer of `ldm`, `stm` or `rfe`: which increments or decrements, before or after.
pub fn block(bits: Bits, words: u32, is_upward: bool, steps_first: bool) -> Transfer {
    let size = 4 * words as i32;
    let (lowest, step) = if is_upward { (0, size) } else { (-size, -size) };
    Transfer {
        is_load: bits.bit(20),
        base: bits.register(19, 16),
        offset: lowest + if is_upward == steps_first { 4 } else { 0 },
        step: if bits.bit(21) { step } else { 0 },
    }
}

/// Decodes `rfe`, or `srs`, which stores on the stack of whichever mode it names. A handler that
/// uses these instructions shares that stack with the kernel code that it interrupts.
pub fn exception_state(transfer: Transfer, effects: &mut Vec<Effect>) -> Flow {
    if !transfer.is_load {
        clobber((transfer.step != 0).then_some(SP), effects);
        return Flow::Next;
    }
    transfer.of([TRAP_PC], effects);
    Flow::TrapReturn
}

/// Decodes an exception return other than `rfe`. The new mode has its own banked `sp` and `lr`, and
/// a handler can have restored only those of user mode.
pub fn return_to_other_bank(effects: &mut Vec<Effect>) -> Flow {
    effects.extend([Effect::copy(SP, USER_SP), Effect::copy(LINK, USER_LINK)]);
    Flow::TrapReturn
}

/// Decodes `vld1` to `vst4`, which write their base back unless the index register is the PC.
pub fn vector_structure(bits: Bits, effects: &mut Vec<Effect>) {
    clobber((bits.register(3, 0) != PC).then_some(bits.register(19, 16)), effects);
}
