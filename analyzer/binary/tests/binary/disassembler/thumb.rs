//! What Thumb's mnemonics mean.

use qperf_binary::decode::{Effect, Flow};
use qperf_format::rule::Register;

use super::arm_address::Address;
use super::meaning::{Meaning, add, transfer};
use super::objdump::{Line, number};

pub const SP: Register = 13;
pub const LINK: Register = 14;
pub const PC: Register = 15;
const CONDITIONS: [&str; 14] =
    ["eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"];

pub fn register(name: &str) -> Option<Register> {
    match name {
        "sp" => Some(SP),
        "lr" => Some(LINK),
        "pc" => Some(PC),
        _ => name.strip_prefix('r')?.parse().ok(),
    }
}

/// How many instructions this one makes conditional.
fn if_then_count(line: &Line) -> usize {
    if line.mnemonic.starts_with("it") { line.mnemonic.len() - 1 } else { 0 }
}

pub fn meaning(lines: &[Line], index: usize) -> Option<Meaning> {
    let line = &lines[index];
    if let count @ 1.. = if_then_count(line) {
        let last = lines.get(index + count)?;
        return Meaning::control(Flow::Branch(last.address + last.length as u64));
    }
    // The `it` accounts for the condition, so an instruction under it is read without one.
    let is_conditional = (1..=index.min(4)).any(|back| if_then_count(&lines[index - back]) >= back);
    let name = line.mnemonic.split('.').next()?;
    let name = if is_conditional { &name[..name.len() - 2] } else { name };
    let target = || line.target().unwrap() & 0xffff_ffff;
    let flow = match name {
        "b" => Flow::Jump(target()),
        "bl" => Flow::Call(Some(target())),
        "blx" | "blxns" => Flow::Call(line.target()),
        "bx" | "bxns" if line.operand(0) == "lr" => Flow::Return(LINK),
        "mov" if line.operands == ["pc", "lr"] && line.length == 2 => Flow::Return(LINK),
        "mov" | "add" if line.operand(0) == "pc" && line.length == 2 => Flow::Indirect,
        "bx" | "bxns" | "tbb" | "tbh" => Flow::Indirect,
        "udf" | "trap" | "__brkdiv0" => Flow::Stop,
        "cbz" | "cbnz" => Flow::Branch(target()),
        _ if name.strip_prefix('b').is_some_and(|it| CONDITIONS.contains(&it)) => {
            Flow::Branch(target())
        }
        _ => return with_flow(name, effects(name, line)?),
    };
    Meaning::control(flow)
}

/// A load of the program counter is a return if it pops, and otherwise a computed jump.
fn with_flow(name: &str, mut effects: Vec<Effect>) -> Option<Meaning> {
    let Some(position) = effects.iter().position(|it| it.written() == Some(PC)) else {
        return Meaning::data(effects);
    };
    let pops = effects.iter().any(|it| matches!(it, Effect::Add { to: SP, offset: 1.., .. }));
    match name {
        "ldr" | "ldm" | "pop" if pops => Meaning::new(Flow::Return(PC), effects),
        "ldr" | "ldm" | "ldmdb" => {
            effects.remove(position);
            Meaning::new(Flow::Indirect, effects)
        }
        // The manual calls any other write of the program counter unpredictable.
        _ => None,
    }
}

/// `None` where the manual calls the instruction unpredictable.
pub fn effects(name: &str, line: &Line) -> Option<Vec<Effect>> {
    let is_list = ["push", "pop", "ldm", "stm"].iter().any(|family| name.contains(family));
    if is_list && !name.starts_with("vl") || name.starts_with("vldm") {
        return multiple(name, line);
    }
    if let Some(address) = Address::of(line, register) {
        return single(name, line, &address);
    }
    let at = |index| register(line.operand(index));
    let last = line.operands.len().saturating_sub(1);
    let written = match (name, at(0), number(line.operand(last))) {
        // A narrow instruction leaves out a source that is also its destination.
        ("add" | "adds" | "addw" | "sub" | "subs" | "subw", Some(to), Some(amount))
            if at(last - 1) != Some(PC) =>
        {
            let amount = if name.starts_with("sub") { -amount } else { amount };
            return Some(vec![add(to, at(last - 1)?, amount)]);
        }
        ("mov" | "movs", Some(to), _) if last == 1 && at(1).is_some_and(|from| from != PC) => {
            return Some(vec![add(to, at(1)?, 0)]);
        }
        ("msr", ..) if line.operand(0) == "msp" => return Some(vec![Effect::Clobber(SP)]),
        ("cmp" | "cmn" | "tst" | "teq" | "vlldm" | "vlstm", ..) => 0..0,
        ("mrc" | "mrc2", ..) => 2..3,
        ("mrrc" | "mrrc2", ..) => 2..4,
        ("vmov", Some(_), _) | ("umaal", ..) => 0..2,
        _ if ["umull", "smull", "umlal", "smlal", "smlsld"]
            .iter()
            .any(|family| name.starts_with(family)) =>
        {
            0..2
        }
        _ => 0..1,
    };
    Some(written.filter_map(at).map(Effect::Clobber).collect())
}

fn single(name: &str, line: &Line, address: &Address) -> Option<Vec<Effect>> {
    let registers = line.operands[..address.position].iter().filter_map(|it| register(it));
    let registers: Vec<_> = registers.collect();
    let is_load = name.starts_with("ld");
    if name.starts_with("swp") {
        return Some(vec![Effect::Clobber(registers[0])]);
    }
    if address.write_back.is_some() && (address.base == PC || registers.contains(&address.base))
        || is_load && matches!(registers[..], [a, b] if a == b)
        || !is_load && (registers.contains(&PC) || address.base == PC)
    {
        return None;
    }
    let mut effects: Vec<_> = match address.offset {
        Some(offset) if matches!(&name[2..], "r" | "rt" | "rd") && address.base != PC => {
            let slots = registers.into_iter().zip([offset, offset + 4]);
            slots.map(|(it, offset)| transfer(is_load, it, address.base, offset)).collect()
        }
        _ if is_load => registers.into_iter().map(Effect::Clobber).collect(),
        // An exclusive store reports in its first operand whether it succeeded.
        _ if name.contains("ex") => vec![Effect::Clobber(registers[0])],
        _ => Vec::new(),
    };
    effects.extend(address.write_back);
    Some(effects)
}

fn multiple(name: &str, line: &Line) -> Option<Vec<Effect>> {
    let base = if line.operands.len() == 1 { "sp!" } else { line.operand(0) };
    let (writes_back, base) = (base.ends_with('!'), register(base.trim_end_matches('!'))?);
    let list: Vec<_> = line.operands.last()?.trim_matches(['{', '}']).split(", ").collect();
    let registers: Vec<_> = list.iter().filter_map(|it| register(it)).collect();
    let is_load = name.contains("ldm") || name.contains("pop");
    // The disassembler shortens a list of floating-point registers that is empty or too long.
    let is_cut = match list[..] {
        ["d8", .., "d15"] => false,
        [.., "s31" | "d15" | "d31"] => true,
        _ => list.len() == 1 || list.len() == 16,
    };
    if base == PC
        || registers.contains(&SP)
        || writes_back && registers.contains(&base)
        || !is_load && registers.contains(&PC)
        || name.starts_with('f')
        || name.starts_with('v') && is_cut
    {
        return None;
    }
    let size = list.len() as i64 * if list[0].starts_with('d') { 8 } else { 4 };
    let descends = name.ends_with("push") || name.ends_with("db") || name.ends_with("da");
    let lowest = if descends { -size } else { 0 }
        + 4 * i64::from(name.ends_with("ib") || name.ends_with("da"));
    let slots = registers.into_iter().zip((lowest..).step_by(4));
    let mut effects: Vec<_> = slots.map(|(it, at)| transfer(is_load, it, base, at)).collect();
    effects.extend(writes_back.then_some(add(base, base, if descends { -size } else { size })));
    Some(effects)
}
