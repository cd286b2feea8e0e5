//! Derives unwind rules from the instructions, where call frame information (CFI) falls short.
//!
//! A called function is followed [`forward`] from its entry. A trap handler, and code that no entry
//! leads to, is followed [`backward`] from its exits.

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
    let functions =
        symbols.symbols.iter().filter(|s| s.is_function && !s.names[0].contains(".cold"));
    let mut is_entry = vec![false; listing.instructions.len()];
    for start in functions.map(|symbol| symbol.start).chain(call_targets.iter().copied()) {
        if let Some(index) = listing.index_of(start) {
            is_entry[index] = true;
        }
    }
    let from_exit = backward::rules(binary.arch(), listing, &is_entry, !analysis.trap_pc_is_shared);

    let is_helper = |index| analysis.helpers.holds(address(index));
    let mut rules = vec![None; is_entry.len()];
    let is_boot_called = call_targets.contains(&binary.entry());
    let boot = if is_boot_called { None } else { listing.index_of(binary.entry()) };
    for entry in (0..is_entry.len()).filter(|&index| is_entry[index] && Some(index) != boot) {
        let is_called = call_targets.contains(&address(entry));
        // A helper that is jumped to starts with the frame of the function that it serves.
        if is_helper(entry) && !is_called {
            continue;
        }
        let from_entry = forward::rules(analysis, &is_entry, entry);
        // Compiled code that ends in a trap return may be starting a task, and is then no handler.
        let is_handler = !is_called
            && match from_exit[entry] {
                Some(rule) if rule.entry == Entry::Trap => rule.pc.is_some() || !has_cfi(entry),
                _ => from_entry.reads_trap_pc && !from_entry.returns && !has_cfi(entry),
            };
        for (index, rule) in from_entry.rules {
            let rule = match rule {
                _ if is_handler => from_exit[index]
                    .filter(|rule| rule.entry == Entry::Trap)
                    .or(Some(Rule::blank(Entry::Trap))),
                // The function has dropped its return address. It does have a caller, so the
                // stack must end as unknown and not as complete.
                Some(Rule { entry: Entry::Root, .. }) if is_called && !has_cfi(index) => {
                    Some(Rule::blank(Entry::Call))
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
    // Nothing called the code at the ELF's entry point.
    if let Some(boot) = boot.filter(|&boot| !has_cfi(boot)) {
        for (index, _) in forward::rules(analysis, &is_entry, boot).rules {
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
        // A rule that recovers nothing keeps the wrong CFI of a naked function from being used.
        let hiding_cfi =
            || analysis.is_naked(instruction.address).then_some(Rule::blank(Entry::Call));
        if let Some(rule) = rules[index].or_else(fallback).or_else(hiding_cfi) {
            let rule = Rule { derived: !has_cfi(index), is_helper: is_helper(index), ..rule };
            table.push(instruction.address, instruction.end, rule);
        }
    }
    table.finish()
}

/// The part of two rules that holds in a compiler helper, whichever of two functions it serves.
fn common(one: Rule, other: Rule) -> Rule {
    let same = |one: Option<Value>, other| if one == other { one } else { None };
    let (sp, pc, fp) = (same(one.sp, other.sp), same(one.pc, other.pc), same(one.fp, other.fp));
    Rule { sp, pc, fp, extra: same(one.extra, other.extra), ..one }
}
