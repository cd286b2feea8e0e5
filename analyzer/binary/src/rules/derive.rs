//! Derives unwind rules from the instructions, where call frame information (CFI) falls short.
//!
//! A called function is followed [`forward`] from its first instruction. A trap handler, and code
//! that no function reaches, is followed [`backward`] from its exits. A rule's [`Entry`] says how
//! its code was entered: by a call, by a trap, or as the root of a stack.
//!
//! A helper here is a compiler helper: code that functions share, such as an outlined fragment.

use qperf_format::rule::{Entry, Rule, Value};

use super::analysis::CodeAnalysis;
use super::table::RuleTable;
use super::{backward, forward};

pub fn rules(analysis: &CodeAnalysis, cfi: &RuleTable) -> RuleTable {
    let CodeAnalysis { binary, symbols, listing, .. } = analysis;
    let call_targets = &analysis.calls.targets;
    let address = |index: usize| listing.instructions[index].address;
    let has_cfi = |index| cfi.at(address(index)).is_some() && !analysis.is_naked(address(index));

    // GCC's `.cold` pieces are typed as functions, but are jumped to with a frame already made.
    let functions = symbols.symbols.iter().filter(|s| s.is_function && !s.is_cold());
    let mut is_start = vec![false; listing.instructions.len()];
    for start in functions.map(|symbol| symbol.start).chain(call_targets.iter().copied()) {
        if let Some(index) = listing.index_of(start) {
            is_start[index] = true;
        }
    }
    let from_exit = backward::rules(analysis, &is_start);

    let leaves_by_trap = |index: usize| {
        from_exit[index].is_some_and(|it| it.entry == Entry::Trap) && !has_cfi(index)
    };
    let is_helper = |index| analysis.helpers.contains(address(index));
    let mut rules = vec![None; is_start.len()];
    let is_boot_called = call_targets.contains(&binary.entry());
    let boot = if is_boot_called { None } else { listing.index_of(binary.entry()) };
    for start in (0..is_start.len()).filter(|&index| is_start[index] && Some(index) != boot) {
        let is_called = call_targets.contains(&address(start));
        // A helper that is jumped to starts with the frame of the function that jumps to it.
        // It gets its rules when that function is followed.
        if is_helper(start) && !is_called {
            continue;
        }
        let from_start = forward::rules(analysis, &is_start, start);
        // A trap handler is never called, and ends in a trap return or reads the interrupted PC.
        // Compiled code that starts a task also ends in a trap return. So a function with CFI
        // counts only if the interrupted PC can be recovered at its start.
        let is_handler = !is_called
            && match from_exit[start] {
                Some(rule) if rule.entry == Entry::Trap => rule.pc.is_some() || !has_cfi(start),
                _ => from_start.reads_trap_pc && !from_start.returns && !has_cfi(start),
            };
        for (index, rule) in from_start.rules {
            let rule = match rule {
                _ if is_handler => from_exit[index]
                    .filter(|rule| rule.entry == Entry::Trap)
                    .or(Some(Rule::blank(Entry::Trap))),
                // The function has given up its frame, and leaves by a trap's return into another task.
                Some(Rule { pc: None, .. }) | None if leaves_by_trap(index) => from_exit[index],
                // The function has dropped its return address. It does have a caller, so the
                // stack must end as unknown and not as complete.
                Some(Rule { entry: Entry::Root, sp, .. }) if is_called && !has_cfi(index) => {
                    Some(Rule { sp, ..Rule::blank(Entry::Call) })
                }
                Some(rule) if has_cfi(index) => {
                    (rule.entry == Entry::Call).then_some(Rule { switches_stack: false, ..rule })
                }
                rule => rule,
            };
            rules[index] = match (rules[index], rule) {
                (Some(one), Some(other)) if is_helper(index) => Some(common(one, other)),
                (one, other) => one.or(other),
            };
        }
    }
    // Nothing calls the code at the ELF's entry point, so stacks end there.
    if let Some(boot) = boot.filter(|&boot| !has_cfi(boot)) {
        for (index, _) in forward::rules(analysis, &is_start, boot).rules {
            rules[index] = rules[index].or(Some(Rule::blank(Entry::Root)));
        }
    }

    let mut table = RuleTable::default();
    for (index, instruction) in listing.instructions.iter().enumerate() {
        let fallback = || match from_exit[index] {
            _ if has_cfi(index) => None,
            None => (!is_helper(index)).then_some(Rule::blank(Entry::Root)),
            Some(rule) if rule.entry == Entry::Trap || rule.sp.and(rule.pc).is_some() => Some(rule),
            Some(_) => None,
        };
        // A rule that recovers nothing masks the CFI of a naked function, which omits its frame.
        let hiding_cfi =
            || analysis.is_naked(instruction.address).then_some(Rule::blank(Entry::Call));
        if let Some(rule) = rules[index].or_else(fallback).or_else(hiding_cfi) {
            let rule = Rule { derived: !has_cfi(index), is_helper: is_helper(index), ..rule };
            table.push(instruction.address, instruction.end, rule);
        }
    }
    table.finish()
}

/// The values on which two rules agree. Only those are valid in a helper that two functions use.
fn common(one: Rule, other: Rule) -> Rule {
    let same = |one: Option<Value>, other| if one == other { one } else { None };
    let (sp, pc, fp) = (same(one.sp, other.sp), same(one.pc, other.pc), same(one.fp, other.fp));
    Rule { sp, pc, fp, extra: same(one.extra, other.extra), ..one }
}
