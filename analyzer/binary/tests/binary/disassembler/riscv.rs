//! What RISC-V's mnemonics mean.

use qperf_binary::decode::{Effect, Flow};
use qperf_format::arch::RISCV64;
use qperf_format::rule::{PAGE_TABLES, Register, TRAP_PC};

use super::meaning::{Meaning, add, transfer};
use super::objdump::{Line, number};

const ZERO: Register = 0;
const RA: Register = 1;
const SP: Register = 2;

fn register(name: &str) -> Option<Register> {
    let name = if name == "s0" { "fp" } else { name };
    RISCV64.registers.iter().position(|&known| known == name).map(|number| number as Register)
}

/// The base and the offset in `8(sp)`.
fn address(operand: &str) -> Option<(Register, i64)> {
    let (offset, base) = operand.strip_suffix(')')?.split_once('(')?;
    Some((register(base)?, number(offset)?))
}

fn upper_immediate(line: &Line) -> i32 {
    (number(line.operand(1)).unwrap() << 12) as i32
}

fn jump(link: Register, target: Option<u64>) -> Option<Meaning> {
    match link {
        ZERO => Meaning::control(target.map_or(Flow::Indirect, Flow::Jump)),
        RA => Meaning::control(Flow::Call(target)),
        // Another link register means millicode, which may move the stack pointer.
        _ => Meaning::new(Flow::Call(target), [Effect::Clobber(link), Effect::Clobber(SP)]),
    }
}

pub fn meaning<const BITS: u32>(lines: &[Line], index: usize) -> Option<Meaning> {
    let line = &lines[index];
    let wrap = |address: u64| address & u64::MAX >> (64 - BITS);
    let target = || wrap(line.target().unwrap());
    let first = register(line.operand(0));
    let at = |index| register(line.operand(index)).unwrap();
    // A compressed instruction leaves out a source that is also its destination.
    let last = line.operands.len().saturating_sub(1);
    let name = line.mnemonic.trim_start_matches("c.");
    let effect = match (name, BITS) {
        ("auipc", _) => {
            let next = lines.get(index + 1).filter(|next| next.address == line.address + 4);
            if let Some(jalr) = next.filter(|next| next.mnemonic == "jalr")
                && let Some((base, offset)) = address(jalr.operand(1))
                && base == at(0)
                && base != ZERO
            {
                let distance = i64::from(upper_immediate(line)) + offset;
                let link = register(jalr.operand(0)).unwrap();
                let mut both = jump(link, Some(wrap(line.address.wrapping_add_signed(distance))))?;
                both.effects.extend((base != link).then_some(Effect::Clobber(base)));
                return Some(Meaning { lines: 2, ..both });
            }
            Effect::Clobber(at(0))
        }
        ("j", _) => return jump(ZERO, Some(target())),
        ("jal", _) => return jump(first.unwrap_or(RA), Some(target())),
        ("jr", _) if at(0) == RA => return Meaning::control(Flow::Return(RA)),
        ("jr", _) => return jump(ZERO, None),
        ("jalr", _) => {
            return match address(line.operand(1)) {
                None => jump(RA, None),
                Some((RA, _)) if at(0) == ZERO => Meaning::control(Flow::Return(RA)),
                Some(_) => jump(at(0), None),
            };
        }
        ("beq" | "bne" | "blt" | "bge" | "bltu" | "bgeu" | "beqz" | "bnez", _) => {
            return Meaning::control(Flow::Branch(target()));
        }
        ("sret" | "mret", _) => return Meaning::control(Flow::TrapReturn),
        ("unimp", _) => return Meaning::control(Flow::Stop),
        // `addiw` finishes a 32-bit constant, for which it is an addition like any other.
        ("addi" | "addiw" | "addi16sp" | "addi4spn", _) => {
            add(at(0), at(last - 1), number(line.operand(last)).unwrap())
        }
        ("mv", _) => add(at(0), at(1), 0),
        ("li", _) => add(at(0), ZERO, number(line.operand(1)).unwrap()),
        ("lui", _) => Effect::Set { to: at(0), value: upper_immediate(line) },
        ("add" | "sub", _) => {
            let scale = if name == "add" { 1 } else { -1 };
            Effect::AddScaled { to: at(0), from: at(last - 1), other: at(last), scale }
        }
        ("ld" | "ldsp" | "sd" | "sdsp", 64) | ("lw" | "lwsp" | "sw" | "swsp", 32) => {
            let (base, offset) = address(line.operand(1)).unwrap();
            transfer(name.starts_with('l'), at(0), base, offset)
        }
        _ if name.starts_with("csr") && matches!(line.operand(1), "sepc" | "mepc") => {
            return Meaning::data(match (name, line.operand(2)) {
                ("csrrw", _) => vec![add(TRAP_PC, at(2), 0), Effect::Clobber(at(0))],
                ("csrrs", "zero") => vec![add(at(0), TRAP_PC, 0)],
                _ => vec![Effect::Clobber(TRAP_PC), Effect::Clobber(at(0))],
            });
        }
        ("csrrw", _) if line.operand(1) == "satp" => {
            return Meaning::data([PAGE_TABLES, at(0)].map(Effect::Clobber));
        }
        ("sb" | "sh" | "sw" | "swsp", _) => return Meaning::data([]),
        _ if ["hsv.", "fence.", "inval."].iter().any(|family| name.contains(family)) => {
            return Meaning::data([]);
        }
        _ => return Meaning::data(first.map(Effect::Clobber)),
    };
    Meaning::data([effect])
}
