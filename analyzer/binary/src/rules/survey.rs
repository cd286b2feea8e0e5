//! Decodes every function once, to find those whose CFI is missing or contradicts their code.

use std::ops::Range;

use qperf_format::arch::Arch;
use qperf_format::code_map::CodeMap;
use qperf_format::rule::{Entry, Rule, TRAP_PC, Value};

use super::calls::Calls;
use super::table::RuleTable;
use crate::decode::{Flow, Helpers, Instruction, Listing, Reader};
use crate::files::{Binary, SymbolTable};

/// A stretch of this many equal bytes is padding, and is not decoded. Linux for x86 has megabytes
/// of one-byte instructions between its functions.
const SHORTEST_PADDING: usize = 16;

pub struct Survey<'a> {
    /// The code that needs derived rules.
    pub listing: Listing,
    pub helpers: Helpers<'a>,
    pub calls: Calls,
    pub returns_from_traps: bool,
    /// Whether a function that does not return from a trap writes the trap PC. If one does, any
    /// call may change that register.
    pub trap_pc_is_shared: bool,
    /// The starts of functions that read the trap PC, or else never return. A jump may enter them.
    pub unusual: Vec<(u64, Entry)>,
    /// Functions whose CFI says that they have no frame, whatever they do. That is so for helpers,
    /// and when the body is inline assembly. They are sorted by address.
    naked: Vec<Range<u64>>,
}

impl<'a> Survey<'a> {
    /// `boundaries` are where tables say that functions start or end.
    pub fn new(
        binary: &'a Binary,
        map: &CodeMap,
        symbols: &'a SymbolTable,
        [orc, cfi]: [&RuleTable; 2],
        mut boundaries: Vec<u64>,
    ) -> Self {
        let (arch, reader) = (binary.arch(), Reader::of(binary, symbols));
        boundaries.extend(symbols.symbols.iter().flat_map(|symbol| [symbol.start, symbol.end]));
        boundaries.extend(map.sections.iter().flat_map(|section| [section.address, section.end()]));
        boundaries.sort_unstable();
        boundaries.dedup();

        let helpers = Helpers::of(binary, symbols);
        let (listing, calls, returns_from_traps, trap_pc_is_shared, unusual, naked) =
            Default::default();
        let mut survey =
            Self { listing, helpers, calls, returns_from_traps, trap_pc_is_shared, unusual, naked };
        // A module calls the kernel's. No other call in compiled code follows a push of one word.
        let is_profiler = |target| match symbols.at(target) {
            Some(symbol) => symbol.names.iter().any(|name| name == "__gnu_mcount_nc"),
            None => map.section_at(target).is_none(),
        };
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
            survey.listing.decode(reader, start, code);
            survey.calls.add_profiling(arch, (&survey.listing, first), is_profiler);
            if !survey.needs_rules(arch, cfi, start..end, first) {
                survey.listing.truncate(first);
            }
        }
        survey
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
        let exits = self.calls.add(arch, &self.helpers, (listing, first), &function);
        self.returns_from_traps |= exits.returns_from_trap;
        let mut reads_trap_pc = false;
        for effect in effects(code.len()) {
            reads_trap_pc |= effect.reads_trap_pc();
            self.trap_pc_is_shared |= !exits.returns_from_trap && effect.written() == Some(TRAP_PC);
        }
        if reads_trap_pc {
            self.unusual.push((function.start, Entry::Trap));
        } else if !exits.may_return && !exits.returns_from_trap {
            self.unusual.push((function.start, Entry::Root));
        }
        if self.helpers.holds(function.start) {
            self.naked.push(function);
            return true;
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
        is_naked
            || exits.returns_from_trap
            || exits.uses_helper
            || !is_consistent(arch, rules, &function, code)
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
