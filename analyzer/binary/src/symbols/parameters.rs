//! Whether a function takes any argument, as its DWARF says.

use addr2line::gimli::{self, Dwarf, Unit};

use super::dwarf::DebugInfo;
use super::split::Slice;
use crate::files::Binary;

/// `None` if nothing describes the function that starts here, or only an assembler does.
pub fn has_parameters(binary: &Binary, entry: u64) -> Option<bool> {
    let info = DebugInfo::unchecked(binary);
    let dwarf = info.dwarf();
    let mut headers = dwarf.units();
    let units = std::iter::from_fn(|| headers.next().ok()?).filter_map(|it| dwarf.unit(it).ok());
    let mut covering = units.filter(|unit| {
        dwarf.unit_ranges(unit).is_ok_and(|mut ranges| {
            std::iter::from_fn(|| ranges.next().ok()?).any(|it| (it.begin..it.end).contains(&entry))
        })
    });
    covering.find_map(|unit| in_unit(&dwarf, &unit, entry))
}

fn in_unit<'a>(dwarf: &Dwarf<Slice<'a>>, unit: &Unit<Slice<'a>>, entry: u64) -> Option<bool> {
    let mut entries = unit.entries();
    let function = loop {
        let found = entries.next_dfs().ok()??;
        if found.tag() == gimli::DW_TAG_subprogram
            && let Ok(mut ranges) = dwarf.die_ranges(unit, found)
            && std::iter::from_fn(|| ranges.next().ok()?).any(|it| it.begin & !1 == entry & !1)
        {
            break found.clone();
        }
    };
    let mut tree = unit.entries_tree(Some(function.offset())).ok()?;
    let mut children = tree.root().ok()?.children();
    while let Some(child) = children.next().ok()? {
        if child.entry().tag() == gimli::DW_TAG_formal_parameter {
            return Some(true);
        }
    }
    // Assemblers, and compilers that were asked for lines alone, list no function's parameters.
    let mut entries = unit.entries();
    let mut tags = std::iter::from_fn(|| Some(entries.next_dfs().ok()??.tag()));
    tags.any(|tag| tag == gimli::DW_TAG_formal_parameter).then_some(false)
}
