//! Lays the rules of all sources over each other.

use qperf_format::code_map::{CodeMap, EntryPoint, Linkage};
use qperf_format::rule::Entry;
use qperf_format::section::Section;

use super::survey::Survey;
use super::table::RuleTable;
use super::{cfi, derive, exidx, orc};
use crate::files::{Binary, SymbolTable, marked_sections};

/// Sections that are nearer than this have only padding between them.
const LONGEST_PADDING: u64 = 64;

/// All that the plugin needs to recognize the code of `binary` and to unwind through it.
pub fn code_map(binary: &Binary) -> CodeMap {
    let symbols = binary.symbols();
    let function_starts = symbols.symbols.iter().map(|symbol| symbol.start).collect();
    let map = CodeMap { sections: marked_sections(binary), function_starts, ..CodeMap::default() };
    let orc = orc::rules(binary, &map, &symbols);
    let (cfi, exidx) = (cfi::rules(binary, &map, &orc), exidx::rules(binary, &map));
    let boundaries = [cfi.boundaries, exidx.boundaries].concat();
    let survey = Survey::new(binary, &map, &symbols, [&orc, &cfi.table], boundaries);
    let derived = derive::rules(binary, &symbols, &survey, &cfi.table);
    let layers = [&derived, &cfi.table, &exidx.table];
    let (rows, rules) = layers.into_iter().fold(orc, RuleTable::over).into_rows();
    CodeMap {
        linkage: binary.linkage(),
        sections: joined(map.sections, binary.linkage()),
        jumped_to: jumped_to(binary, &survey),
        entry_point: entry_point(binary, &symbols, &survey),
        last_calls: survey.calls.last_calls(),
        helper_uses: survey.calls.helper_uses(&survey.helpers),
        helper_jumps: survey.calls.helper_jumps(&survey.helpers),
        // Linux leaves its traps in ways that the rules follow, and takes too many to note for nothing.
        may_hide_traps: survey.returns_from_traps && !binary.is_linux_kernel(),
        rows,
        rules,
        ..map
    }
}

fn jumped_to(binary: &Binary, survey: &Survey) -> Vec<(u64, Entry)> {
    // Other files call into a library or a module, so a function that it never calls is no root.
    let has_roots = !binary.needs_loader();
    let is_plausible = |&(start, entry): &(u64, Entry)| {
        (has_roots || entry != Entry::Root) && !survey.calls.targets.contains(&start)
    };
    survey.unusual.iter().copied().filter(is_plausible).collect()
}

fn entry_point(binary: &Binary, symbols: &SymbolTable, survey: &Survey) -> Option<EntryPoint> {
    let start = Some(binary.entry()).filter(|&it| it != 0 || binary.linkage() == Linkage::Fixed)?;
    let end = symbols.at(start).filter(|symbol| symbol.start == start)?.end;
    Some(EntryPoint { function: start..end, is_called: survey.calls.targets.contains(&start) })
}

/// Neighbours are loaded together, so the stubs in a small section are known by the code beside it.
pub fn joined(sections: Vec<Section>, linkage: Linkage) -> Vec<Section> {
    if linkage == Linkage::Unlinked {
        return sections;
    }
    let shift = |section: &Section| section.load_address.wrapping_sub(section.address);
    let mut joined = Vec::<Section>::new();
    for next in sections {
        let is_near = |last: &Section| next.address.wrapping_sub(last.end()) < LONGEST_PADDING;
        let Some(last) = joined.last_mut().filter(|it| is_near(it) && shift(it) == shift(&next))
        else {
            joined.push(next);
            continue;
        };
        let padding = last.end()..next.address;
        last.bytes.resize((next.address - last.address) as usize, 0);
        last.bytes.extend(&next.bytes);
        last.loosen(padding);
        for (_, address) in next.addresses().enumerate().filter(|&(index, _)| next.is_loose(index))
        {
            last.loosen(address..address + 1);
        }
    }
    joined
}
