//! Decodes every function once, to find those whose call frame information (CFI) is missing or
//! contradicts their code. The trap PC is the register that holds a trap's interrupted address.

use std::ops::Range;

use qperf_format::arch::{Arch, ArchId};
use qperf_format::code_map::CodeMap;
use qperf_format::rule::{Entry, Rule, TRAP_PC, Value};
use rustc_hash::FxHashSet;

use super::calls::CallGraph;
use super::table::RuleTable;
use crate::decode::{Decoders, Effect, Flow, Helpers, Instruction, Listing, range_at};
use crate::files::{Binary, Symbol, SymbolTable};

/// A run of this many equal bytes is padding, and is not decoded. Linux for x86 has megabytes of
/// one-byte instructions between its functions.
const SHORTEST_PADDING: usize = 16;

pub struct CodeAnalysis<'a> {
    pub binary: &'a Binary,
    pub symbols: &'a SymbolTable,
    /// The instructions of the functions whose unwind rules must be derived from their code.
    pub listing: Listing,
    pub helpers: Helpers<'a>,
    pub calls: CallGraph,
    /// Arm code built with `-pg` pushes its link register and calls `__gnu_mcount_nc`, which pops
    /// it. These are the addresses of both instructions.
    pub mcount_calls: FxHashSet<u64>,
    /// The start of each function that never returns, and whether it makes calls without having saved
    /// its link register.
    pub endless: Vec<(u64, bool)>,
    /// The addresses of each retpoline that makes an indirect jump.
    pub retpolines: Vec<Range<u64>>,
    pub returns_from_traps: bool,
    /// Whether a call may change the trap PC, as some function that is no trap handler writes it.
    pub calls_write_trap_pc: bool,
    /// The starts of functions that may have no caller: they read the trap PC, or never return.
    pub jumped_to: Vec<(u64, Entry)>,
    /// The sorted addresses of functions whose CFI says that they have no frame, whatever they do.
    /// That is so for compiler helpers, and for a function whose body is inline assembly.
    naked: Vec<Range<u64>>,
}

impl<'a> CodeAnalysis<'a> {
    /// Decodes all code that has no ORC rules. `boundaries` has function bounds from unwind tables.
    pub fn new(
        binary: &'a Binary,
        map: &CodeMap,
        symbols: &'a SymbolTable,
        [orc, cfi]: [&RuleTable; 2],
        mut boundaries: Vec<u64>,
    ) -> Self {
        let decoders = Decoders::of(binary, symbols);
        boundaries.extend(symbols.symbols.iter().flat_map(|symbol| [symbol.start, symbol.end]));
        boundaries.extend(map.sections.iter().flat_map(|section| [section.address, section.end()]));
        boundaries.sort_unstable();
        boundaries.dedup();

        let mut analysis = Self {
            binary,
            symbols,
            listing: Listing::default(),
            helpers: Helpers::of(binary, symbols),
            calls: CallGraph::default(),
            mcount_calls: FxHashSet::default(),
            endless: Vec::new(),
            retpolines: Vec::new(),
            returns_from_traps: false,
            calls_write_trap_pc: false,
            jumped_to: Vec::new(),
            naked: Vec::new(),
        };
        let mut function = Listing::default();
        for pair in boundaries.windows(2) {
            let (start, end) = (pair[0], pair[1]);
            let (Some(section), None) = (map.section_at(start), orc.at(start)) else { continue };
            let code =
                &section.bytes[(start - section.address) as usize..][..(end - start) as usize];
            if code.len() >= SHORTEST_PADDING && code.iter().all(|&byte| byte == code[0]) {
                continue;
            }
            function.clear();
            function.decode(decoders, start, code);
            let retpolines = function.straighten_retpolines(binary.arch(), start, code);
            analysis.add_mcount_calls(map, &function);
            if analysis.needs_rules(cfi, start..end, &function) || !retpolines.is_empty() {
                analysis.retpolines.extend(retpolines);
                analysis.listing.append(&function);
            }
        }
        analysis
    }

    pub fn is_naked(&self, address: u64) -> bool {
        range_at(&self.naked, address).is_some()
    }

    fn add_mcount_calls(&mut self, map: &CodeMap, listing: &Listing) {
        let arch @ &Arch { sp, .. } = self.binary.arch();
        let (Some(link), ArchId::Arm | ArchId::CortexM) = (arch.link, arch.id) else { return };
        let push = [Effect::Store { from: link, base: sp, offset: -4 }, Effect::bump(sp, -4)];
        // From a kernel module, the call leaves the file. No other call follows a one-word push.
        let is_mcount = |target| match self.symbols.at(target) {
            Some(symbol) => symbol.names.iter().any(|name| name == "__gnu_mcount_nc"),
            None => map.section_at(target).is_none(),
        };
        for (pair, index) in listing.instructions.windows(2).zip(0..) {
            if listing.effects(index) == push
                && matches!(pair[1].flow, Flow::Call(Some(it)) if is_mcount(it))
            {
                self.mcount_calls.extend(pair.iter().map(|instruction| instruction.address));
            }
        }
    }

    /// Records a function's calls and traps, and says whether the function needs derived rules.
    fn needs_rules(&mut self, cfi: &RuleTable, function: Range<u64>, listing: &Listing) -> bool {
        let (arch, code) = (self.binary.arch(), &listing.instructions);
        let exits = self.calls.add(arch, &self.helpers, listing, &function);
        self.returns_from_traps |= exits.returns_from_trap;
        let mut reads_trap_pc = false;
        for effect in listing.iter().flat_map(|(_, effects)| effects) {
            reads_trap_pc |= effect.reads_trap_pc();
            let writes_trap_pc = effect.written() == Some(TRAP_PC);
            self.calls_write_trap_pc |= writes_trap_pc && !exits.returns_from_trap;
        }
        let saves_link =
            |it: &Effect| matches!(*it, Effect::Store { from, .. } if Some(from) == arch.link);
        let is_whole = |it: &Symbol| it.start == function.start && it.is_function && !it.is_cold();
        if !(exits.may_return || exits.returns_from_trap || exits.uses_helper || reads_trap_pc)
            && self.symbols.at(function.start).is_some_and(is_whole)
        {
            let drops_link = code.iter().any(|it| matches!(it.flow, Flow::Call(_)))
                && !listing.iter().flat_map(|(_, effects)| effects).any(saves_link);
            self.endless.push((function.start, drops_link));
        }
        if reads_trap_pc {
            self.jumped_to.push((function.start, Entry::Trap));
        } else if !exits.may_return && !exits.returns_from_trap {
            self.jumped_to.push((function.start, Entry::Root));
        }
        if self.helpers.contains(function.start) {
            self.naked.push(function);
            return true;
        }

        let rules = cfi.within(&function);
        let Some(at_start) = rules(function.start) else { return true };
        let mut before_last = (0..code.len().saturating_sub(1)).flat_map(|it| listing.effects(it));
        let is_naked = at_start.sp == frameless(arch)
            && at_start.entry == Entry::Call
            && code.iter().all(|instruction| rules(instruction.address) == Some(at_start))
            && before_last.any(|effect| effect.written() == Some(arch.sp));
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
/// Old compilers describe only the prologue, and new ones can err where they duplicate one.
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
