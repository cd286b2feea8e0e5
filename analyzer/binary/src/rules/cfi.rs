//! Translates DWARF call frame information (CFI), from `.eh_frame` and `.debug_frame`, into unwind
//! rules. In DWARF's words, the caller's stack pointer is the CFA.

use std::ops::Range;

use addr2line::gimli::{
    self, BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EndianSlice, LittleEndian,
    RegisterRule, UnwindContext, UnwindSection, UnwindTableRow, Vendor,
};
use qperf_format::arch::{Arch, ArchId};
use qperf_format::code_map::CodeMap;
use qperf_format::rule::{CALLER_SP, Entry, Register, Rule, Value};

use super::table::{RuleTable, StatedRules};
use crate::files::Binary;

/// Reads the CFI of every function that has no rule in the `preferred` table.
pub fn rules(binary: &Binary, map: &CodeMap, preferred: &RuleTable) -> StatedRules {
    let arch = binary.arch();
    let vendor = if arch.id == ArchId::Aarch64 { Vendor::AArch64 } else { Vendor::Default };
    // A linker leaves the CFI of discarded functions at address zero, so that is often stale.
    let is_wanted = |start| {
        map.section_at(start).is_some()
            && (start != 0 || map.function_start(0).is_some())
            && preferred.at(start).is_none()
    };
    let mut cfi = StatedRules::default();
    for name in [".eh_frame", ".init.eh_frame"] {
        let Some((address, content)) = binary.content(name) else { continue };
        let mut section = EhFrame::new(&content, LittleEndian);
        section.set_address_size(arch.word);
        section.set_vendor(vendor);
        cfi.read(arch, &section, &BaseAddresses::default().set_eh_frame(address), is_wanted);
    }
    if let Some((_, content)) = binary.content(".debug_frame") {
        let mut section = DebugFrame::new(&content, LittleEndian);
        section.set_address_size(arch.word);
        section.set_vendor(vendor);
        cfi.read(arch, &section, &BaseAddresses::default(), is_wanted);
    }
    StatedRules { table: cfi.table.finish(), ..cfi }
}

impl StatedRules {
    /// Reads one section. Damaged CFI is skipped, so that rules are derived from the code instead.
    fn read<'a, S: UnwindSection<EndianSlice<'a, LittleEndian>>>(
        &mut self,
        arch: &Arch,
        section: &S,
        bases: &BaseAddresses,
        is_wanted: impl Fn(u64) -> bool,
    ) {
        let code_address = |address: u64| address & !arch.instruction_set_bits;
        let mut context = Box::new(UnwindContext::new());
        let mut entries = section.entries(bases);
        while let Ok(Some(entry)) = entries.next() {
            let CieOrFde::Fde(partial) = entry else { continue };
            let Ok(function) = partial.parse(S::cie_from_offset) else { continue };
            if !is_wanted(code_address(function.initial_address())) {
                continue;
            }
            let ends = [function.initial_address(), function.end_address()];
            self.boundaries.extend(ends.map(code_address));
            let Ok(mut rows) = function.rows(section, bases, &mut context) else { continue };
            while let Ok(Some(row)) = rows.next_row() {
                let (start, end) = (row.start_address(), row.end_address());
                if let CfaRule::Expression(expression) = row.cfa()
                    && let Ok(expression) = expression.get(section)
                {
                    self.add_stubs(arch, start..end, expression.0.slice());
                }
                if let Some(rule) = rule(arch, row, function.cie().return_address_register()) {
                    self.table.push(code_address(start), code_address(end), rule);
                }
            }
        }
    }

    /// Adds rules for x86's PLT, if `expression` is the CFA expression that linkers write for it.
    /// Each stub has 16 bytes, and has pushed a word from some offset on.
    fn add_stubs(&mut self, arch: &Arch, addresses: Range<u64>, expression: &[u8]) {
        const MOST_STUBS: usize = 1 << 16;
        // The expression is `sp + word + (((ip & 15) >= literal) << log2(word))`.
        let Some((sp_and_ip, rest)) = expression.split_first_chunk() else { return };
        let [0x77 | 0x74, 8 | 4, 0x80 | 0x78, 0] = sp_and_ip else { return };
        let &[0x3f, 0x1a, literal @ 0x30..0x40, 0x2a, 0x33 | 0x32, 0x24, 0x22] = rest else {
            return;
        };
        let word = i32::from(arch.word);
        let frame = |words| Rule {
            sp: Some(Value::sum(arch.sp, words * word)),
            pc: Some(Value::stored_at(CALLER_SP, -word)),
            fp: Some(Value::register(arch.fp)),
            ..Rule::blank(Entry::Call)
        };
        for start in addresses.step_by(16).take(MOST_STUBS) {
            let pushed = start.wrapping_add((literal & 0xf).into());
            self.table.push(start, pushed, frame(1));
            self.table.push(pushed, start.wrapping_add(16), frame(2));
        }
    }
}

fn rule(arch: &Arch, row: &UnwindTableRow<usize>, return_address: gimli::Register) -> Option<Rule> {
    if row.register(return_address) == Some(RegisterRule::Undefined) {
        return Some(Rule::blank(Entry::Root));
    }
    let general = |gimli::Register(number)| {
        (usize::from(number) < arch.registers.len()).then_some(number as Register)
    };
    let &CfaRule::RegisterAndOffset { register, offset: frame_size } = row.cfa() else {
        return None;
    };
    let base = general(register)?;
    // Compilers often do not say when a register is popped. A slot below the stack pointer has been
    // popped, so the value is back in its register.
    let is_popped = |offset| base == arch.sp && frame_size.saturating_add(offset) < 0;
    let recover = |register| match row.register(register).unwrap_or(RegisterRule::SameValue) {
        RegisterRule::SameValue => general(register).map(Value::register),
        RegisterRule::Offset(offset) if is_popped(offset) => general(register).map(Value::register),
        RegisterRule::Offset(offset) => Some(Value::stored_at(CALLER_SP, offset.try_into().ok()?)),
        RegisterRule::Register(other) => general(other).map(Value::register),
        _ => None,
    };
    Some(Rule {
        sp: Some(Value::sum(base, frame_size.try_into().ok()?)),
        pc: Some(recover(return_address)?),
        fp: recover(gimli::Register(arch.fp.into())),
        extra: arch.other_fp.and_then(|register| recover(gimli::Register(register.into()))),
        ..Rule::blank(Entry::Call)
    })
}
