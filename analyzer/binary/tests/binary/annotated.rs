//! Checks the rules for assembly in which lines state their own rule.
//!
//! After a `|`, a line gives the rule that holds just before its instruction: the caller's `sp`,
//! `pc` and `fp`, in that order. `cfa` is the caller's stack pointer, brackets read memory, and `?`
//! cannot be recovered. Words before them give the rule's flags. `func NAME` starts a function.

use qperf_binary::code_map;
use qperf_ci::Target;
use qperf_format::arch::Arch;
use qperf_format::code_map::CodeMap;
use qperf_format::rule::{CALLER_SP, Entry, Rule, TRAP_PC, USER_LINK, USER_SP, Value};

use crate::assemble::assemble;

#[track_caller]
pub fn check(target: Target, annotated: &str) -> CodeMap {
    let (mut source, mut expected) = (String::new(), Vec::new());
    for line in annotated.lines().map(str::trim) {
        if let Some(name) = line.strip_prefix("func ") {
            source += &format!(".globl {name}\n.type {name}, %function\n{name}:\n");
        } else if let Some((instruction, rule)) = line.split_once('|') {
            // A label that starts with `.L` makes no symbol, so it leaves the function whole.
            let label = format!(".Lchecked{}", expected.len());
            source += &format!(".pushsection .checked\n.long {label}\n.popsection\n");
            source += &format!("{label}: {instruction}\n");
            expected.push((instruction.trim(), rule.trim()));
        } else {
            source += &format!("{line}\n");
        }
    }
    let binary = &assemble(target, &source, &[]).binary;
    let map = code_map(binary);
    let (_, addresses) = binary.content(".checked").expect("some line states a rule");
    let addresses = addresses.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes));
    assert_eq!(addresses.len(), expected.len());
    let mut wrong = String::new();
    for (address, (instruction, rule)) in addresses.zip(expected) {
        let found = map.rule_at(address.into());
        let found = found.map_or("no rule".into(), |rule| describe(binary.arch(), rule));
        if found != rule {
            wrong += &format!("`{instruction}` at {address:#x} has `{found}` and not `{rule}`\n");
        }
    }
    assert!(wrong.is_empty(), "on {}:\n{wrong}", target.name());
    map
}

fn describe(arch: &Arch, rule: &Rule) -> String {
    let flags = [
        (!rule.derived, "stated"),
        (rule.entry == Entry::Trap, "trap"),
        (rule.entry == Entry::Root, "root"),
        (rule.is_helper, "helper"),
        (rule.switches_stack, "switches"),
    ];
    let mut words: Vec<_> = flags.iter().filter(|it| it.0).map(|it| it.1.to_owned()).collect();
    if rule.entry != Entry::Root {
        let values = [rule.sp, rule.pc, rule.fp];
        words.extend(values.map(|value| value.map_or("?".into(), |it| expression(arch, it))));
    }
    for (name, value) in [("link", rule.link), ("user_sp", rule.user_sp)] {
        words.extend(value.map(|value| format!("{name}={}", expression(arch, value))));
    }
    words.join(" ")
}

fn expression(arch: &Arch, value: Value) -> String {
    let plus = |amount| if amount == 0 { String::new() } else { format!("{amount:+}") };
    let base = match value.base {
        CALLER_SP => "cfa",
        TRAP_PC => "trap_pc",
        USER_SP => "user_sp",
        USER_LINK => "user_link",
        register => arch.registers[usize::from(register)],
    };
    match value.load {
        None => format!("{base}{}", plus(value.offset)),
        Some(addend) => format!("[{base}{}]{}", plus(value.offset), plus(addend)),
    }
}
