//! Lays the rules of all sources over each other.

use qperf_format::code_map::{CodeMap, Linkage};
use qperf_format::rule::{Entry, Rule};
use qperf_format::section::Section;

use super::survey::Survey;
use super::table::RuleTable;
use super::{cfi, derive, orc};
use crate::files::{Binary, marked_sections};

/// Sections that are nearer than this have only padding between them.
const LONGEST_PADDING: u64 = 64;

/// All that the plugin needs to recognize the code of `binary` and to unwind through it.
pub fn code_map(binary: &Binary) -> CodeMap {
    let symbols = binary.symbols();
    let function_starts = symbols.symbols.iter().map(|symbol| symbol.start).collect();
    let map = CodeMap { sections: marked_sections(binary), function_starts, ..CodeMap::default() };
    let orc = orc::rules(binary, &map);
    let cfi = cfi::rules(binary, &map, &orc);
    let survey = Survey::new(binary.arch(), &map, &symbols, &orc, &cfi);
    let derived = derive::rules(binary, &symbols, &survey, &cfi.table);
    let (rows, rules) =
        orc.over(&root(binary, &survey)).over(&derived).over(&cfi.table).into_rows();
    let last_calls = survey.last_calls();
    // Linux leaves its traps in ways that the rules follow, and takes too many to note for nothing.
    let may_hide_traps = survey.returns_from_traps && !binary.is_linux_kernel();
    let (linkage, mut jumped_to) = (binary.linkage(), survey.jumped_to);
    // Other files call into a library or a module, so a function that it never calls is no root.
    if binary.needs_loader() {
        jumped_to.retain(|&(_, entry)| entry != Entry::Root);
    }
    let sections = joined(map.sections, linkage);
    CodeMap { linkage, sections, jumped_to, last_calls, may_hide_traps, rows, rules, ..map }
}

/// A program may start in a compiled function, which saves whatever its loader left in the link
/// register.
fn root(binary: &Binary, survey: &Survey) -> RuleTable {
    let has_entry = binary.linkage() == Linkage::Fixed || binary.entry() != 0;
    let mut table = RuleTable::default();
    if let Some(function) = survey.uncalled_and_endless(binary.entry()).filter(|_| has_entry) {
        table.push(function.start, function.end, Rule::blank(Entry::Root));
    }
    table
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
