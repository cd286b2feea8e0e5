//! Tells from DWARF whether a function takes any argument.

use addr2line::gimli::{self, Dwarf, Unit};

use super::dwarf::{DebugInfo, Slice, units};
use crate::files::Binary;

/// Whether the function at address `start` has parameters. This is `None` if no DWARF describes the
/// function, or if its compile unit lists no parameters for any function.
pub fn has_parameters(binary: &Binary, start: u64) -> Option<bool> {
    let info = DebugInfo::unchecked(binary);
    let dwarf = info.dwarf();
    let mut covering = units(&dwarf).filter(|unit| {
        let ranges = dwarf.unit_ranges(unit).into_iter().flatten();
        ranges.map_while(Result::ok).any(|it| (it.begin..it.end).contains(&start))
    });
    covering.find_map(|unit| in_unit(&dwarf, &unit, start))
}

fn in_unit<'a>(dwarf: &Dwarf<Slice<'a>>, unit: &Unit<Slice<'a>>, start: u64) -> Option<bool> {
    let mut entries = unit.entries();
    let function = loop {
        let found = entries.next_dfs().ok()??;
        // Bit 0 of an address only marks Thumb code.
        if found.tag() == gimli::DW_TAG_subprogram
            && let Ok(ranges) = dwarf.die_ranges(unit, found)
            && ranges.map_while(Result::ok).any(|it| it.begin & !1 == start & !1)
        {
            break found.offset();
        }
    };
    let mut tree = unit.entries_tree(Some(function)).ok()?;
    let mut children = tree.root().ok()?.children();
    while let Some(child) = children.next().ok()? {
        if child.entry().tag() == gimli::DW_TAG_formal_parameter {
            return Some(true);
        }
    }
    // Assemblers, and compilers that emit only line tables, list no function's parameters.
    let mut entries = unit.entries();
    let mut tags = std::iter::from_fn(|| Some(entries.next_dfs().ok()??.tag()));
    tags.any(|tag| tag == gimli::DW_TAG_formal_parameter).then_some(false)
}
