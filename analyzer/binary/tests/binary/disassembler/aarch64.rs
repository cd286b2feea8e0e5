//! What A64's mnemonics mean.

use qperf_binary::decode::{Effect, Flow};
use qperf_format::rule::{PAGE_TABLES, Register, TRAP_PC, USER_SP};

use super::arm_address::Address;
use super::meaning::{Meaning, add, transfer};
use super::objdump::{Line, number};

const LINK: Register = 30;
const SP: Register = 31;

/// `None` for the zero register too.
fn register(name: &str) -> Option<Register> {
    match name {
        "sp" | "wsp" => Some(SP),
        _ => name.strip_prefix(['x', 'w'])?.parse().ok(),
    }
}

/// A register under its 64-bit name.
fn whole(name: &str) -> Option<Register> {
    register(name).filter(|_| !name.starts_with('w'))
}

fn starts_with_any(name: &str, families: &[&str]) -> bool {
    families.iter().any(|family| name.starts_with(family))
}

fn flow(line: &Line) -> Flow {
    let target = || line.target().unwrap();
    match line.mnemonic {
        "b" => Flow::Jump(target()),
        "bl" => Flow::Call(Some(target())),
        "br" | "braa" | "brab" | "braaz" | "brabz" => Flow::Indirect,
        "ret" | "retaa" | "retab" => Flow::Return(register(line.operand(0)).unwrap_or(LINK)),
        "brk" | "udf" | "drps" => Flow::Stop,
        name if name.starts_with("blr") => Flow::Call(None),
        name if name.starts_with("eret") => Flow::TrapReturn,
        "cbz" | "cbnz" | "tbz" | "tbnz" => Flow::Branch(target()),
        name if starts_with_any(name, &["b.", "bc."]) => Flow::Branch(target()),
        _ => Flow::Next,
    }
}

pub fn meaning(lines: &[Line], index: usize) -> Option<Meaning> {
    let (line, name) = (&lines[index], lines[index].mnemonic);
    if flow(line) != Flow::Next {
        return Meaning::control(flow(line));
    }
    // Copying and filling memory moves every register that is marked.
    if starts_with_any(name, &["cpy", "set"]) && line.operand(0).ends_with('!') {
        let moved = line.operands.iter().filter_map(|operand| operand.strip_suffix('!'));
        let moved = moved.filter_map(|operand| register(operand.trim_matches(['[', ']'])));
        return Meaning::data(moved.map(Effect::Clobber));
    }
    if let Some(address) = Address::of(line, register) {
        return memory(line, &address);
    }
    let special = |name: &str| match name {
        "SP_EL0" => Some(USER_SP),
        _ => name.starts_with("ELR_EL").then_some(TRAP_PC),
    };
    let [first, second, third, shift] = [0, 1, 2, 3].map(|index| line.operand(index));
    Meaning::data(match (name, whole(first), whole(second), number(third)) {
        ("add" | "adds" | "sub" | "subs", Some(to), Some(from), Some(amount)) => {
            let amount = if shift == "lsl #12" { amount << 12 } else { amount };
            Some(add(to, from, if name.starts_with("sub") { -amount } else { amount }))
        }
        ("orr", Some(to), ..) if second == "xzr" && shift.is_empty() && whole(third).is_some() => {
            Some(add(to, whole(third)?, 0))
        }
        ("mrs", Some(to), ..) if special(second).is_some() => Some(add(to, special(second)?, 0)),
        ("msr", ..) if first == "TTBR0_EL1" => Some(Effect::Clobber(PAGE_TABLES)),
        ("msr", ..) if first == "SPSel" => Some(Effect::Clobber(SP)),
        ("msr", _, from, _) => {
            special(first).map(|to| from.map_or(Effect::Clobber(to), |from| add(to, from, 0)))
        }
        ("ccmp" | "ccmn" | "rmif" | "setf8" | "setf16" | "ctermeq" | "ctermne", ..) => None,
        ("wfet" | "wfit", ..) => None,
        // The unwinder strips signatures, so a signed pointer counts as the same pointer.
        _ if name != "pacga" && starts_with_any(name, &["pac", "aut", "xpac"]) => None,
        _ => register(first).map(Effect::Clobber),
    })
}

fn memory(line: &Line, address: &Address) -> Option<Meaning> {
    const ATOMICS: [&str; 9] =
        ["ldadd", "ldclr", "ldeor", "ldset", "ldsmax", "ldsmin", "ldumax", "ldumin", "swp"];
    let (name, operands) = (line.mnemonic, &line.operands[..address.position]);
    let is_load = name.starts_with("ld");
    let written = match name {
        _ if starts_with_any(name, &ATOMICS) => &operands[1..],
        _ if name.starts_with("casp") => &operands[..2],
        // An exclusive store reports in its first operand whether it succeeded.
        _ if starts_with_any(name, &["cas", "stx", "stlx"]) => &operands[..1],
        _ if is_load => operands,
        _ => &[],
    };
    let written: Vec<_> = written.iter().filter_map(|operand| register(operand)).collect();
    let moves_own_operand = address.write_back.is_some()
        && operands.iter().any(|operand| register(operand) == Some(address.base));
    let is_unpredictable = moves_own_operand || matches!(written[..], [a, b] if a == b);
    if is_unpredictable {
        return None;
    }
    let is_plain = name != "swp" && matches!(name.get(2..), Some("r" | "ur" | "tr" | "p" | "np"));
    let mut effects: Vec<_> = match address.offset {
        Some(offset) if is_plain && line.operand(0).starts_with('x') => {
            let slots = operands.iter().zip([offset, offset + 8]);
            let slots = slots.filter_map(|(operand, offset)| Some((register(operand)?, offset)));
            slots.map(|(it, offset)| transfer(is_load, it, address.base, offset)).collect()
        }
        _ => written.into_iter().map(Effect::Clobber).collect(),
    };
    effects.extend(address.write_back);
    Meaning::data(effects)
}
