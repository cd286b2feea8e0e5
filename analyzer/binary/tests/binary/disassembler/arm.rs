//! What the mnemonics of Arm code mean, where that is not what they mean in Thumb code.

use qperf_binary::decode::{Effect, Flow};
use qperf_format::rule::{TRAP_PC, USER_LINK, USER_SP};

use super::meaning::{Meaning, add, transfer};
use super::objdump::{Line, number};
use super::thumb::{self, LINK, PC, SP, register};

pub fn meaning(lines: &[Line], index: usize) -> Option<Meaning> {
    let line = &lines[index];
    let Some(word) = line.word else { return thumb::meaning(lines, index) };
    let name = line.mnemonic.split('.').next()?;
    if word >> 28 >= 0xe {
        return if_met(name, line);
    }
    let Meaning { flow, effects, .. } = if_met(&name[..name.len() - 2], line)?;
    let changes = effects.iter().filter(|it| it.written().is_none_or(|to| **it != add(to, to, 0)));
    let written = Vec::from_iter(changes.filter_map(|effect| effect.written()));
    match flow {
        Flow::Jump(target) => Meaning::control(Flow::Branch(target)),
        Flow::Call(_) => Meaning::control(flow),
        Flow::Indirect => Meaning::control(Flow::MaybeIndirect),
        Flow::Next if !written.contains(&SP) => {
            Meaning::data(written.into_iter().map(Effect::Clobber))
        }
        // The next instruction runs only if the function was not left.
        _ => Meaning::control(Flow::Next),
    }
}

fn if_met(name: &str, line: &Line) -> Option<Meaning> {
    let target = line.target().map(|target| target & 0xffff_ffff);
    let first = line.operand(0);
    let flow = match name {
        "b" => Flow::Jump(target?),
        "bl" | "blx" => Flow::Call(target),
        "bx" | "bxj" if first == "lr" => Flow::Return(LINK),
        "mov" if line.operands == ["pc", "lr"] => Flow::Return(LINK),
        "bx" | "bxj" => Flow::Indirect,
        "udf" | "trap" => Flow::Stop,
        "cps" | "cpsid" | "cpsie" if line.operands.last()?.starts_with('#') => return other_mode(),
        "msr"
            if first.starts_with("CPSR")
                && first.ends_with('c')
                && line.operand(1).starts_with('#') =>
        {
            return other_mode();
        }
        _ if name.starts_with("srs") => {
            return Meaning::data(first.ends_with('!').then_some(Effect::Clobber(SP)));
        }
        _ if name.starts_with("rfe") => return return_from_exception(name, first),
        _ => return with_flow(name, line),
    };
    Meaning::control(flow)
}

fn other_mode() -> Option<Meaning> {
    Meaning::data([SP, LINK].map(Effect::Clobber))
}

fn return_from_exception(name: &str, operand: &str) -> Option<Meaning> {
    let base = register(operand.trim_end_matches('!')).filter(|&base| base != PC)?;
    let (offset, step) = match &name[3..] {
        "ia" => (0, 8),
        "ib" => (4, 8),
        "da" => (-4, -8),
        _ => (-8, -8),
    };
    let write_back = operand.ends_with('!').then_some(add(base, base, step));
    Meaning::new(
        Flow::TrapReturn,
        [transfer(true, TRAP_PC, base, offset)].into_iter().chain(write_back),
    )
}

fn with_flow(name: &str, line: &Line) -> Option<Meaning> {
    // The manual has an immediate as a byte and a rotation where one number would not tell them.
    let has_rotation =
        line.operands.iter().rev().take(2).filter(|it| number(it).is_some()).count() == 2;
    // The literal instructions in the decoder's own tests cover the forms with a `^`.
    if line.operands.last().is_some_and(|it| it.ends_with('^'))
        || has_rotation && matches!(name, "add" | "adds" | "sub" | "subs")
    {
        return None;
    }
    let mut effects = thumb::effects(name, line)?;
    let Some(position) = effects.iter().position(|it| it.written() == Some(PC)) else {
        return Meaning::data(effects);
    };
    let pops = effects.iter().any(|it| matches!(it, Effect::Add { to: SP, offset: 1.., .. }));
    let is_arithmetic =
        ["and", "eor", "sub", "rsb", "add", "adc", "sbc", "rsc", "orr", "mov", "bic", "mvn"];
    match (name, effects.remove(position)) {
        ("ldr" | "ldm" | "ldmib" | "pop", load @ Effect::Load { base: SP, .. }) if pops => {
            Meaning::new(Flow::Return(PC), effects.into_iter().chain([load]))
        }
        ("ldr" | "ldm" | "ldmib" | "ldmda" | "ldmdb", _) => Meaning::new(Flow::Indirect, effects),
        _ if is_arithmetic.contains(&name) => Meaning::control(Flow::Indirect),
        ("subs" | "movs", Effect::Add { from, offset, .. }) => Meaning::new(
            Flow::TrapReturn,
            [add(TRAP_PC, from, offset.into()), add(SP, USER_SP, 0), add(LINK, USER_LINK, 0)],
        ),
        _ => None,
    }
}
