//! Decodes every function once, to find those whose call frame information (CFI) is missing or
//! contradicts their code. The trap PC is the register that holds a trap's interrupted address.

use std::ops::Range;

use qperf_format::arch::Arch;
use qperf_format::code_map::CodeMap;
use qperf_format::rule::{Entry, Rule, TRAP_PC, Value};

use super::calls::CallGraph;
use super::table::RuleTable;
use crate::decode::{Decoders, Flow, Helpers, Instruction, Listing, range_at};
use crate::files::{Binary, SymbolTable};

/// A run of this many equal bytes is padding, and is not decoded. Linux for x86 has megabytes of
/// one-byte instructions between its functions.
const SHORTEST_PADDING: usize = 16;

pub struct CodeAnalysis<'a> {
    pub binary: &'a Binary,
    pub symbols: &'a SymbolTable,
    /// The code that needs derived rules.
    pub listing: Listing,
    pub helpers: Helpers<'a>,
    pub calls: CallGraph,
    pub returns_from_traps: bool,
    /// Whether any function but a trap handler writes the trap PC, so that any call may change it.
    pub trap_pc_is_shared: bool,
    /// The starts of functions that a jump may enter: they read the trap PC, or never return.
    pub unusual: Vec<(u64, Entry)>,
    /// The sorted addresses of functions whose CFI says that they have no frame, whatever they do.
    /// That is so for compiler helpers, and for a function whose body is inline assembly.
    naked: Vec<Range<u64>>,
}

impl<'a> CodeAnalysis<'a> {
    /// `boundaries` are where tables say that functions start or end.
    pub fn new(
        binary: &'a Binary,
        map: &CodeMap,
        symbols: &'a SymbolTable,
        [orc, cfi]: [&RuleTable; 2],
        mut boundaries: Vec<u64>,
    ) -> Self {
        let (arch, decoders) = (binary.arch(), Decoders::of(binary, symbols));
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
            returns_from_traps: false,
            trap_pc_is_shared: false,
            unusual: Vec::new(),
            naked: Vec::new(),
        };
        // A kernel module's profiler is outside it. Only that call follows a push of one word.
        let is_profiler = |target| match symbols.at(target) {
            Some(symbol) => symbol.names.iter().any(|name| name == "__gnu_mcount_nc"),
            None => map.section_at(target).is_none(),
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
            analysis.calls.add_profiling(arch, &function, is_profiler);
            if analysis.needs_rules(cfi, start..end, &function) {
                analysis.listing.append(&function);
            }
        }
        analysis
    }

    pub fn is_naked(&self, address: u64) -> bool {
        range_at(&self.naked, address).is_some()
    }

    /// Records a function's calls and traps, and says whether the function needs derived rules.
    fn needs_rules(&mut self, cfi: &RuleTable, function: Range<u64>, listing: &Listing) -> bool {
        let (arch, code) = (self.binary.arch(), &listing.instructions);
        let exits = self.calls.add(arch, &self.helpers, listing, &function);
        self.returns_from_traps |= exits.returns_from_trap;
        let mut reads_trap_pc = false;
        for effect in listing.iter().flat_map(|(_, effects)| effects) {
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
/// Old compilers describe only the prologue, and new ones can slip where they copy a prologue.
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
