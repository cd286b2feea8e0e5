//! What LoongArch's mnemonics mean.

use qperf_binary::decode::{Effect, Flow};
use qperf_format::rule::{Register, TRAP_PC};

use super::meaning::{Meaning, add, transfer};
use super::objdump::{Line, number};

const ZERO: Register = 0;
const RA: Register = 1;
/// The number of the control register that holds the interrupted address.
const ERA: i64 = 6;
const NAMES: [&str; 32] = [
    "zero", "ra", "tp", "sp", "a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7", "t0", "t1", "t2",
    "t3", "t4", "t5", "t6", "t7", "t8", "r21", "fp", "s0", "s1", "s2", "s3", "s4", "s5", "s6",
    "s7", "s8",
];

fn register(name: &str) -> Option<Register> {
    let name = name.strip_prefix('$')?;
    NAMES.iter().position(|&known| known == name).map(|number| number as Register)
}

/// The link register, the base and the offset of a `jirl`, under any of its names.
fn computed_jump(line: &Line) -> Option<(Register, Register, i64)> {
    let at = |index| register(line.operand(index)).unwrap();
    match line.mnemonic {
        "ret" => Some((ZERO, RA, 0)),
        "jr" => Some((ZERO, at(0), 0)),
        "jirl" => Some((at(0), at(1), number(line.operand(2)).unwrap())),
        _ => None,
    }
}

fn jump(link: Register, target: Option<u64>) -> Option<Meaning> {
    match link {
        ZERO => Meaning::control(target.map_or(Flow::Indirect, Flow::Jump)),
        RA => Meaning::control(Flow::Call(target)),
        _ => Meaning::new(Flow::Call(target), [Effect::Clobber(link)]),
    }
}

pub fn meaning(lines: &[Line], index: usize) -> Option<Meaning> {
    let line = &lines[index];
    match computed_jump(line) {
        Some((ZERO, RA, _)) => return Meaning::control(Flow::Return(RA)),
        Some((link, ..)) => return jump(link, None),
        None => {}
    }
    let at = |index| register(line.operand(index)).unwrap();
    let immediate = |index| number(line.operand(index)).unwrap();
    let target = || line.address.wrapping_add(line.target().unwrap());
    let name = line.mnemonic;
    let effect = match name {
        "pcaddu18i" => {
            let next = lines.get(index + 1).filter(|next| next.address == line.address + 4);
            if let Some((link, base, offset)) = next.and_then(computed_jump)
                && base == at(0)
                && base != ZERO
            {
                let target = line.address.wrapping_add_signed((immediate(1) << 18) + offset);
                let mut both = jump(link, Some(target))?;
                both.effects.extend((base != link).then_some(Effect::Clobber(base)));
                return Some(Meaning { lines: 2, ..both });
            }
            Effect::Clobber(at(0))
        }
        "b" => return jump(ZERO, Some(target())),
        "bl" => return jump(RA, Some(target())),
        "beq" | "bne" | "blt" | "bge" | "bltu" | "bgeu" | "beqz" | "bnez" | "bltz" | "bgez"
        | "blez" | "bgtz" | "bceqz" | "bcnez" => return Meaning::control(Flow::Branch(target())),
        "ertn" => return Meaning::control(Flow::TrapReturn),
        "break" => return Meaning::control(Flow::Stop),
        "addi.d" => add(at(0), at(1), immediate(2)),
        "move" if at(1) == ZERO => Effect::Set { to: at(0), value: 0 },
        "move" => add(at(0), at(1), 0),
        "add.d" | "sub.d" => {
            let scale = if name == "add.d" { 1 } else { -1 };
            Effect::AddScaled { to: at(0), from: at(1), other: at(2), scale }
        }
        "ld.d" | "ldptr.d" | "st.d" | "stptr.d" => {
            transfer(name.starts_with("ld"), at(0), at(1), immediate(2))
        }
        "csrrd" if immediate(1) == ERA => add(at(0), TRAP_PC, 0),
        "csrwr" if immediate(1) == ERA => {
            return Meaning::data([add(TRAP_PC, at(0), 0), Effect::Clobber(at(0))]);
        }
        "csrxchg" if immediate(2) == ERA => {
            return Meaning::data([TRAP_PC, at(0)].map(Effect::Clobber));
        }
        // These also give the counter's id, in their second operand.
        _ if name.starts_with("rdtime") => {
            return Meaning::data([at(0), at(1)].map(Effect::Clobber));
        }
        _ if ["st", "asrt", "iocsrwr", "ldpte"].iter().any(|family| name.starts_with(family)) => {
            return Meaning::data([]);
        }
        _ => return Meaning::data(register(line.operand(0)).map(Effect::Clobber)),
    };
    Meaning::data([effect])
}
