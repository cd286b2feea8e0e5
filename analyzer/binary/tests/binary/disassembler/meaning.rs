//! What an instruction must decode to, and whether a decoder's answer agrees.

use qperf_binary::decode::{Effect, Flow};
use qperf_format::arch::Arch;
use qperf_format::rule::{REGISTERS, Register, TRAP_PC};

/// What the architecture's manual says of the instruction that the disassembler printed.
#[derive(Debug)]
pub struct Meaning {
    /// How many of the disassembler's lines the decoder takes as one instruction.
    pub lines: usize,
    pub flow: Flow,
    /// Unlike a decoder's effects, these all read the registers as they were at the start.
    pub effects: Vec<Effect>,
}

pub fn add(to: Register, from: Register, offset: i64) -> Effect {
    Effect::Add { to, from, offset: offset as i32 }
}

pub fn transfer(is_load: bool, register: Register, base: Register, offset: i64) -> Effect {
    match is_load {
        true => Effect::Load { to: register, base, offset: offset as i32 },
        false => Effect::Store { from: register, base, offset: offset as i32 },
    }
}

impl Meaning {
    pub fn new(flow: Flow, effects: impl IntoIterator<Item = Effect>) -> Option<Self> {
        Some(Self { lines: 1, flow, effects: effects.into_iter().collect() })
    }

    pub fn control(flow: Flow) -> Option<Self> {
        Self::new(flow, [])
    }

    pub fn data(effects: impl IntoIterator<Item = Effect>) -> Option<Self> {
        Self::new(Flow::Next, effects)
    }

    /// Carries out both lists of effects, and says how the results differ if they do.
    ///
    /// A decoder may give up on a value, unless unwinding needs it. It may never give a wrong one.
    pub fn disagreement(&self, arch: &Arch, decoded: &[Effect]) -> Option<&'static str> {
        // A single effect has no order to get wrong, and most instructions have no more.
        if decoded.len() <= 1 && decoded == self.effects {
            return None;
        }
        let start = Machine::new(arch);
        let (mut right, mut found) = (start.clone(), start.clone());
        self.effects.iter().for_each(|&effect| right.apply(effect, &start));
        decoded.iter().for_each(|&effect| found.apply(effect, &found.clone()));

        for register in 0..REGISTERS as Register {
            let is_needed = |effect: &Effect| {
                effect.written() == Some(register) && is_needed_to_unwind(arch, *effect)
            };
            let (before, after) = (start.get(register), right.get(register));
            match found.get(register) {
                value if value == after => {}
                value if value == before => {
                    return Some("a written register is taken as unchanged");
                }
                Some(_) => return Some("a register gets a wrong value"),
                None if self.effects.iter().all(|effect| effect.written() != Some(register)) => {
                    return Some("an unchanged register is taken as written");
                }
                None if self.effects.iter().any(is_needed) => return Some("a pointer is lost"),
                None => {}
            }
        }
        if found.stores.iter().any(|store| !right.stores.contains(store)) {
            return Some("a store is wrong");
        }
        let mut needed = start.clone();
        let effects = self.effects.iter().filter(|&&effect| is_needed_to_unwind(arch, effect));
        effects.for_each(|&effect| needed.apply(effect, &start));
        let is_missed = needed.stores.iter().any(|store| !found.stores.contains(store));
        is_missed.then_some("a store to the stack is missed")
    }
}

fn is_needed_to_unwind(arch: &Arch, effect: Effect) -> bool {
    let is_frame = |register| register == arch.fp || Some(register) == arch.link;
    let is_special = |register| register == arch.sp || register >= TRAP_PC;
    match effect {
        Effect::Add { to, from, offset } => {
            is_special(to) || is_special(from) || offset == 0 && (is_frame(to) || is_frame(from))
        }
        Effect::AddScaled { to, .. } => to == arch.sp,
        Effect::Load { base, .. } | Effect::Store { base, .. } => base == arch.sp,
        Effect::Set { .. } | Effect::Clobber(_) => false,
    }
}

/// Registers and memory that start with values unlike each other. `None` is an unknown value.
#[derive(Clone)]
struct Machine {
    registers: [Option<i64>; REGISTERS],
    /// Each stored value with its address.
    stores: Vec<(Option<i64>, Option<i64>)>,
    has_zero_register: bool,
}

fn scramble(seed: i64) -> i64 {
    let mixed = (seed ^ 0x2545_f491).wrapping_mul(0x5851_f42d_4c95_7f2d);
    (mixed ^ mixed >> 29).wrapping_mul(0x1405_7b7e_f767_814f)
}

impl Machine {
    fn new(arch: &Arch) -> Self {
        let has_zero_register = arch.name.starts_with("riscv") || arch.name == "loongarch64";
        let mut registers = std::array::from_fn(|number| Some(scramble(number as i64)));
        if has_zero_register {
            registers[0] = Some(0);
        }
        Self { registers, stores: Vec::new(), has_zero_register }
    }

    fn get(&self, register: Register) -> Option<i64> {
        self.registers[usize::from(register)]
    }

    /// Takes the effect's inputs from `source`.
    fn apply(&mut self, effect: Effect, source: &Self) {
        let sum = |base, offset: i32| source.get(base).map(|it| it.wrapping_add(offset.into()));
        let (to, value) = match effect {
            Effect::Add { to, from, offset } => (to, sum(from, offset)),
            Effect::AddScaled { to, from, other, scale } => {
                let scaled = source.get(other).map(|other| other.wrapping_mul(scale.into()));
                (to, source.get(from).zip(scaled).map(|(from, scaled)| from.wrapping_add(scaled)))
            }
            Effect::Set { to, value } => (to, Some(value.into())),
            Effect::Load { to, base, offset } => (to, sum(base, offset).map(scramble)),
            Effect::Clobber(to) => (to, None),
            Effect::Store { from, base, offset } => {
                return self.stores.push((sum(base, offset), source.get(from)));
            }
        };
        if to != 0 || !self.has_zero_register {
            self.registers[usize::from(to)] = value;
        }
    }
}
