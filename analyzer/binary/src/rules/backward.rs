//! Derives unwind rules by working back from each return to where its values come from. This needs
//! no known start, so it suits trap handlers: their exit shows where the interrupted registers are.

use std::collections::VecDeque;

use qperf_format::arch::{Arch, UserStack};
use qperf_format::rule::{CALLER_SP, Entry, PAGE_TABLES, Register, Rule, TRAP_PC, USER_SP, Value};

use super::analysis::CodeAnalysis;
use crate::decode::{Effect, Flow, Listing};

/// The rule before each instruction, or `None` where no path leads to an exit. `is_start` says for
/// each instruction whether it starts a function.
pub fn rules(analysis: &CodeAnalysis, is_start: &[bool]) -> Vec<Option<Rule>> {
    let (arch, listing) = (analysis.binary.arch(), &analysis.listing);
    let mut edges = Vec::new();
    // An instruction keeps the first rule that reaches it. So rules that recover the caller are
    // queued in `whole`, which is emptied before any rule is taken from `partial`.
    let (mut whole, mut partial) = (VecDeque::new(), VecDeque::new());
    for (index, instruction) in listing.instructions.iter().enumerate() {
        let successors = listing.successors(index, |next| is_start[next]);
        edges.extend(successors.into_iter().flatten().map(|next| (next, index)));
        let escapes = match instruction.flow {
            Flow::Jump(target) | Flow::Branch(target) => listing.index_of(target).is_none(),
            flow => flow.is_computed_jump(),
        };
        match instruction.flow {
            Flow::Return(pc) => whole.push_back((index, at_exit(arch, Entry::Call, pc))),
            Flow::TrapReturn => whole.push_back((index, at_exit(arch, Entry::Trap, TRAP_PC))),
            _ if escapes => partial.push_back((index, Rule::blank(Entry::Call))),
            _ => {}
        }
    }
    edges.sort_unstable();

    let mut rules = vec![None; listing.instructions.len()];
    while let Some((index, mut rule)) = whole.pop_front().or_else(|| partial.pop_front()) {
        if rules[index].is_some() {
            continue;
        }
        if let Flow::Call(_) = listing.instructions[index].flow {
            undo_call(analysis, &mut rule, index);
        }
        listing.effects(index).iter().rev().for_each(|&effect| undo(arch, &mut rule, effect));
        rules[index] = Some(usable(arch, rule));
        let before = edges[edges.partition_point(|&(next, _)| next < index)..].iter();
        for &(_, previous) in before.take_while(|&&(next, _)| next == index) {
            match (rule.sp.and(rule.pc), rule.entry) {
                (Some(_), _) => whole.push_back((previous, rule)),
                (None, Entry::Trap) => partial.push_front((previous, rule)),
                (None, _) => partial.push_back((previous, rule)),
            }
        }
    }
    rules
}

/// The rule just after a return, when every register is the caller's again.
fn at_exit(arch: &Arch, entry: Entry, pc: Register) -> Rule {
    let mut rule = Rule::blank(entry);
    [rule.sp, rule.pc, rule.fp] = [arch.sp, pc, arch.fp].map(|it| Some(Value::register(it)));
    rule.extra = arch.other_fp.map(Value::register);
    if entry == Entry::Trap {
        rule.link = arch.link.map(Value::register);
        rule.extra = arch.extra_register().map(Value::register);
        rule.user_sp = (arch.user_stack != UserStack::Shared).then_some(Value::register(USER_SP));
    }
    rule
}

fn rewrite(rule: &mut Rule, change: impl Fn(Value) -> Option<Value>) {
    for value in rule.values_mut() {
        *value = value.and_then(&change);
    }
}

/// Forgets the values for which `keep` is false.
fn retain(rule: &mut Rule, keep: impl Fn(Value) -> bool) {
    rewrite(rule, |value| keep(value).then_some(value));
}

/// Expresses the values that are based on `old` as based on `new + distance`.
fn replace_base(rule: &mut Rule, old: Register, new: Register, distance: i32) {
    rewrite(rule, |it| Some(if it.base == old { rebase(it, new, distance) } else { it }));
}

fn rebase(value: Value, base: Register, distance: i32) -> Value {
    Value { base, offset: value.offset.wrapping_add(distance), ..value }
}

/// Turns a rule that is valid after the effect into one that is valid before it.
fn undo(arch: &Arch, rule: &mut Rule, effect: Effect) {
    let plain_sp = |rule: &Rule| rule.sp.filter(|sp| sp.load.is_none());
    match effect {
        Effect::Add { to, from, offset } => replace_base(rule, to, from, offset),
        Effect::Load { to, base, offset } => {
            // A `Value` can express only one load. A slot that is addressed through a loaded stack
            // pointer would need two, so it is expressed from the rule's own `sp` instead.
            let sp = plain_sp(rule).filter(|sp| sp.base == to);
            rewrite(rule, |value| match value.load {
                _ if value.base != to => Some(value),
                None => Some(Value { base, offset, load: Some(value.offset) }),
                Some(_) => Some(rebase(value, CALLER_SP, sp?.offset.wrapping_neg())),
            });
        }
        Effect::Store { from, base, offset } => {
            rewrite(rule, |value| match value.load {
                Some(addend) if (value.base, value.offset) == (base, offset) => {
                    Some(Value::sum(from, addend))
                }
                _ => Some(value),
            });
            if let Some(sp) = plain_sp(rule) {
                replace_base(rule, CALLER_SP, sp.base, sp.offset);
            }
        }
        // Only the stack is sure to be the same memory under the old and the new page tables.
        Effect::Clobber(PAGE_TABLES) => {
            retain(rule, |it| it.load.is_none() || [arch.sp, CALLER_SP].contains(&it.base));
        }
        Effect::Set { to, .. } | Effect::AddScaled { to, .. } | Effect::Clobber(to) => {
            retain(rule, |value| value.base != to);
        }
    }
}

/// Turns a rule that is valid after the call at `index` into one that is valid before it.
///
/// A trap's entry code may pass its saved registers to a handler, and restore from the pointer
/// that the handler returns, which is how it switches tasks. The interrupted code's registers are
/// then at `frame_argument`, in the same layout.
fn undo_call(analysis: &CodeAnalysis, rule: &mut Rule, index: usize) {
    let (arch, is_trap) = (analysis.binary.arch(), rule.entry == Entry::Trap);
    let frame_argument = frame_argument(arch, &analysis.listing, index);
    rewrite(rule, |value| match value.base {
        CALLER_SP => Some(value),
        TRAP_PC => (!analysis.calls_write_trap_pc).then_some(value),
        base if base == arch.sp || base == arch.fp || Some(base) == arch.other_fp => Some(value),
        base if base == arch.result && is_trap => Some(rebase(value, arch.sp, frame_argument?)),
        _ => None,
    });
}

/// The first argument of the call at `index` as an offset from the stack pointer, if it is one.
fn frame_argument(arch: &Arch, listing: &Listing, index: usize) -> Option<i32> {
    const SEARCHED_INSTRUCTIONS: usize = 8;
    let effects = (index.saturating_sub(SEARCHED_INSTRUCTIONS)..index)
        .flat_map(|index| listing.effects(index));
    let Some(&argument) = arch.arguments.first() else {
        let before = listing.effects(index.checked_sub(1)?);
        let pushes_sp = matches!(before, [Effect::Store { from, .. }, _] if *from == arch.sp);
        return pushes_sp.then_some(arch.word.into());
    };
    let matters =
        |effect: &&Effect| effect.written().is_some_and(|to| to == argument || to == arch.sp);
    match *effects.rev().find(matters)? {
        Effect::Add { to, from, offset } if to != arch.sp && from == arch.sp => Some(offset),
        _ => None,
    }
}

/// Drops the values that cannot be read yet, and records whether the rule leads to another stack.
fn usable(arch: &Arch, mut rule: Rule) -> Rule {
    // What lies below the stack pointer has not been stored yet.
    retain(&mut rule, |it| it.load.is_none() || it.base != arch.sp || it.offset >= 0);
    let is_off_stack =
        |value: Value| value.load.is_some() && value.base != arch.sp && value.base != CALLER_SP;
    let switches_stack = rule.sp.is_some_and(|sp| sp.load.is_some() || sp.base != arch.sp)
        || rule.entry == Entry::Trap && rule.link.is_some_and(is_off_stack);
    Rule { switches_stack, ..rule }
}
