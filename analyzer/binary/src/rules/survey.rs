//! Decodes every function once, to find those whose CFI is missing or contradicts their code.

use std::ops::Range;

use qperf_format::arch::Arch;
use qperf_format::code_map::{Callee, CodeMap};
use qperf_format::rule::{Entry, Rule, TRAP_PC, Value};
use rustc_hash::FxHashSet;

use super::cfi::Cfi;
use super::table::RuleTable;
use crate::decode::{Flow, Instruction, Listing, decoder};
use crate::files::SymbolTable;

/// A stretch of this many equal bytes is padding, and is not decoded. Linux for x86 has megabytes
/// of one-byte instructions between its functions.
const SHORTEST_PADDING: usize = 16;

#[derive(Default)]
pub struct Survey {
    /// The code that needs derived rules.
    pub listing: Listing,
    /// Every address that is called directly.
    pub call_targets: FxHashSet<u64>,
    /// Whether a function that does not return from a trap writes the trap PC. If one does, any
    /// call may change that register.
    pub trap_pc_is_shared: bool,
    /// Functions that nothing calls directly, and that read the trap PC or never return.
    pub jumped_to: Vec<(u64, Entry)>,
    /// The addresses of each function that never returns.
    endless: Vec<Range<u64>>,
    pub returns_from_traps: bool,
    /// The return address and the target of each direct call that ends a function.
    last_calls: Vec<(u64, u64)>,
    /// The starts of the functions that never jump to another.
    without_tail_calls: FxHashSet<u64>,
    /// Functions that move the stack pointer though their CFI says that they have no frame, as
    /// happens when the body is inline assembly. They are sorted by address.
    naked: Vec<Range<u64>>,
}

impl Survey {
    pub fn new(
        arch: &Arch,
        map: &CodeMap,
        symbols: &SymbolTable,
        orc: &RuleTable,
        cfi: &Cfi,
    ) -> Self {
        let mut boundaries = cfi.boundaries.clone();
        boundaries.extend(symbols.symbols.iter().flat_map(|symbol| [symbol.start, symbol.end]));
        boundaries.extend(map.sections.iter().flat_map(|section| [section.address, section.end()]));
        boundaries.sort_unstable();
        boundaries.dedup();

        let mut survey = Self::default();
        for pair in boundaries.windows(2) {
            let (start, end) = (pair[0], pair[1]);
            let Some(section) = map.section_at(start).filter(|_| orc.at(start).is_none()) else {
                continue;
            };
            let code =
                &section.bytes[(start - section.address) as usize..][..(end - start) as usize];
            if code.len() >= SHORTEST_PADDING && code.iter().all(|&byte| byte == code[0]) {
                continue;
            }
            let first = survey.listing.instructions.len();
            survey.listing.decode(decoder(arch), start, code, &symbols.data);
            if !survey.needs_rules(arch, &cfi.table, start..end, first) {
                survey.listing.truncate(first);
            }
        }
        survey.jumped_to.retain(|(start, _)| !survey.call_targets.contains(start));
        survey
    }

    pub fn last_calls(&self) -> Vec<(u64, Callee)> {
        let callee = |start| Callee { start, may_leave: !self.without_tail_calls.contains(&start) };
        self.last_calls.iter().map(|&(address, target)| (address, callee(target))).collect()
    }

    /// The function that starts here, if nothing calls it directly and it never returns.
    pub fn uncalled_and_endless(&self, start: u64) -> Option<&Range<u64>> {
        self.endless.iter().find(|it| it.start == start && !self.call_targets.contains(&start))
    }

    pub fn is_naked(&self, address: u64) -> bool {
        let after = self.naked.partition_point(|range| range.start <= address);
        self.naked[..after].last().is_some_and(|range| range.contains(&address))
    }

    /// Notes the calls and traps of the function that was just decoded, and says whether it needs
    /// derived rules. Its instructions are those of the listing from index `first` on.
    fn needs_rules(
        &mut self,
        arch: &Arch,
        cfi: &RuleTable,
        function: Range<u64>,
        first: usize,
    ) -> bool {
        let listing = &self.listing;
        let code = &listing.instructions[first..];
        let effects = |count| (first..first + count).flat_map(|index| listing.effects(index));
        let (mut returns_from_trap, mut returns, mut may_leave) = (false, false, false);
        for instruction in code {
            match instruction.flow {
                Flow::Call(Some(target)) if target != instruction.end => {
                    self.call_targets.insert(target);
                }
                Flow::TrapReturn => returns_from_trap = true,
                Flow::Return(_) => returns = true,
                Flow::Indirect => may_leave = true,
                Flow::Jump(target) | Flow::Branch(target) => {
                    may_leave |= !function.contains(&target)
                }
                _ => {}
            }
        }
        self.returns_from_traps |= returns_from_trap;
        let mut may_fall_out = false;
        match code.last() {
            Some(&Instruction { flow: Flow::Call(Some(target)), end, .. }) => {
                self.last_calls.push((end, target));
            }
            Some(Instruction { flow: Flow::Next | Flow::Branch(_), .. }) => may_fall_out = true,
            _ => {}
        }
        if !may_leave && !may_fall_out {
            self.without_tail_calls.insert(function.start);
        }
        let mut reads_trap_pc = false;
        for effect in effects(code.len()) {
            reads_trap_pc |= effect.reads_trap_pc();
            self.trap_pc_is_shared |= !returns_from_trap && effect.written() == Some(TRAP_PC);
        }
        if reads_trap_pc {
            self.jumped_to.push((function.start, Entry::Trap));
        } else if !returns && !may_leave && !returns_from_trap {
            self.jumped_to.push((function.start, Entry::Root));
            self.endless.push(function.clone());
        }

        let rules = cfi.within(&function);
        let Some(at_start) = rules(function.start) else { return true };
        let is_naked = at_start.sp == frameless(arch)
            && at_start.entry == Entry::Call
            && code.iter().all(|instruction| rules(instruction.address) == Some(at_start))
            && effects(code.len().saturating_sub(1))
                .any(|effect| effect.written() == Some(arch.sp));
        if is_naked {
            self.naked.push(function.clone());
        }
        is_naked || returns_from_trap || !is_consistent(arch, rules, &function, code)
    }
}

/// The caller's stack pointer, in a function that has no frame.
fn frameless(arch: &Arch) -> Option<Value> {
    let pushed_by_call = if arch.link.is_some() { 0 } else { arch.word.into() };
    Some(Value::sum(arch.sp, pushed_by_call))
}

/// Whether a function's CFI has the same frame at both ends of every jump, and none at its exits.
/// Older compilers describe only the prologue, and newer ones can slip where they copied one.
fn is_consistent<'a>(
    arch: &Arch,
    rules: impl Fn(u64) -> Option<&'a Rule>,
    function: &Range<u64>,
    code: &[Instruction],
) -> bool {
    let frame = |address| rules(address).and_then(|rule| rule.sp);
    code.iter().all(|instruction| match instruction.flow {
        Flow::Jump(target) | Flow::Branch(target) if function.contains(&target) => {
            frame(instruction.address) == frame(target)
        }
        Flow::Jump(_) | Flow::Return(_) => frame(instruction.address) == frameless(arch),
        _ => true,
    })
}
