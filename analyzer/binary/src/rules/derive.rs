//! Derives rules from the instructions, and chooses for each between the two derivations.
//!
//! A called function is followed [`forward`] from its entry. A trap handler, and code that no
//! entry leads to, is followed [`backward`] from its exits.

use qperf_format::rule::{Entry, Rule, Value};

use super::survey::Survey;
use super::table::RuleTable;
use super::{backward, forward};
use crate::files::{Binary, SymbolTable};

pub fn rules(
    binary: &Binary,
    symbols: &SymbolTable,
    survey: &Survey,
    cfi: &RuleTable,
) -> RuleTable {
    let arch = binary.arch();
    let (listing, call_targets) = (&survey.listing, &survey.calls.targets);
    let address = |index: usize| listing.instructions[index].address;
    let has_cfi = |index| cfi.at(address(index)).is_some() && !survey.is_naked(address(index));

    // GCC's `.cold` pieces are typed as functions, but are jumped to with a frame already made.
    let functions =
        symbols.symbols.iter().filter(|s| s.is_function && !s.names[0].contains(".cold"));
    let mut is_entry = vec![false; listing.instructions.len()];
    for start in functions.map(|symbol| symbol.start).chain(call_targets.iter().copied()) {
        if let Some(index) = listing.index_of(start) {
            is_entry[index] = true;
        }
    }
    let from_exit = backward::rules(arch, listing, &is_entry, !survey.trap_pc_is_shared);

    let is_helper = |index| survey.helpers.holds(address(index));
    let mut rules = vec![None; is_entry.len()];
    let boot = listing.index_of(binary.entry()).filter(|_| !call_targets.contains(&binary.entry()));
    for entry in (0..is_entry.len()).filter(|&index| is_entry[index] && Some(index) != boot) {
        let is_called = call_targets.contains(&address(entry));
        // A helper that is jumped to starts with the frame of the function that it serves.
        if is_helper(entry) && !is_called {
            continue;
        }
        let from_entry = forward::rules(arch, survey, &is_entry, entry);
        // Compiled code may end in a trap return without being a handler: it is starting a task.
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
                    Some(Rule { switches_stack: false, ..rule }).filter(|r| r.entry == Entry::Call)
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
        for (index, _) in forward::rules(arch, survey, &is_entry, boot).rules {
            rules[index] = rules[index].or(Some(Rule::blank(Entry::Root)));
        }
    }

    let mut table = RuleTable::default();
    for (index, instruction) in listing.instructions.iter().enumerate() {
        let fallback = || match from_exit[index] {
            _ if has_cfi(index) => None,
            None if !is_helper(index) => Some(Rule::blank(Entry::Root)),
            None => None,
            Some(rule) => {
                Some(rule).filter(|r| r.entry == Entry::Trap || r.sp.is_some() && r.pc.is_some())
            }
        };
        // A rule that recovers nothing keeps the wrong CFI of a naked function from being used.
        let hiding_cfi =
            || survey.is_naked(instruction.address).then_some(Rule::blank(Entry::Call));
        if let Some(rule) = rules[index].or_else(fallback).or_else(hiding_cfi) {
            table.push(
                instruction.address,
                instruction.end,
                Rule { derived: !has_cfi(index), is_helper: is_helper(index), ..rule },
            );
        }
    }
    table.finish()
}

/// What holds in a helper whichever of two functions it serves.
fn common(one: Rule, other: Rule) -> Rule {
    let same = |one: Option<Value>, other| one.filter(|_| one == other);
    let (sp, pc, fp) = (same(one.sp, other.sp), same(one.pc, other.pc), same(one.fp, other.fp));
    Rule { sp, pc, fp, spare: same(one.spare, other.spare), ..one }
}
