//! Finds where a function was inlined, in one pass over all of a binary's DWARF.

use std::collections::hash_map::Entry;
use std::ops::Range;

use addr2line::gimli::{self, AttributeValue, Dwarf, Unit, UnitHeader, UnitOffset};
use rustc_hash::FxHashMap;

use super::dwarf::{DebugInfo, Slice};
use super::split::{SplitFile, split_file};
use crate::files::Binary;

/// How many references are followed to find a function's name. Only broken DWARF needs more.
pub const LONGEST_CHAIN: usize = 16;

/// The mangled name of each inlined function, with the addresses of its copies if the name
/// `is_wanted`. That is called once for each name. A broken unit is read up to its first error.
pub fn inlined_copies(
    binary: &Binary,
    mut is_wanted: impl FnMut(&str) -> bool,
) -> Vec<(String, Vec<Range<u64>>)> {
    let (info, split) = (DebugInfo::load(binary), split_file(binary));
    let split = split.as_ref().map(SplitFile::sections).unwrap_or_default();
    let mut copies = Copies::default();
    for dwarf in info.batches() {
        let headers = Vec::from_iter(dwarf.units().map_while(Result::ok));
        let mut names = OriginNames::new(&dwarf, &headers);
        for unit in headers.iter().filter_map(|&header| dwarf.unit(header).ok()) {
            if let Some((dwarf, full)) = split.full_unit(&unit, &dwarf) {
                let mut names = OriginNames::new(&dwarf, &[]);
                _ = add_copies(&mut copies, &mut names, &full, &mut is_wanted);
            } else {
                _ = add_copies(&mut copies, &mut names, &unit, &mut is_wanted);
            }
        }
    }
    let named = |(name, ranges): (_, Option<_>)| {
        (String::from_utf8_lossy(name).into_owned(), ranges.unwrap_or_default())
    };
    copies.into_iter().map(named).collect()
}

type Die<'a> = gimli::DebuggingInformationEntry<Slice<'a>>;
/// The addresses of each function's copies, or `None` if the function is not wanted.
type Copies<'a> = FxHashMap<&'a [u8], Option<Vec<Range<u64>>>>;

/// Adds a unit's inlined copies. Most entries are types, whose attributes are only skipped.
fn add_copies<'a>(
    copies: &mut Copies<'a>,
    names: &mut OriginNames<'a, '_>,
    unit: &Unit<Slice<'a>>,
    is_wanted: &mut impl FnMut(&str) -> bool,
) -> gimli::Result<()> {
    let dwarf = names.dwarf;
    let (mut entries, mut entry) = (unit.entries_raw(None)?, Die::null());
    let mut is_discarded = false;
    while !entries.is_empty() {
        let Some(kind) = entries.read_abbreviation()? else { continue };
        let has = |name| kind.attributes().iter().any(|it| it.name() == name);
        match kind.tag() {
            gimli::DW_TAG_inlined_subroutine if !is_discarded => {
                entries.read_attributes(kind.attributes(), &mut entry.attrs)?;
                let Some(name) = names.of_copy(unit, &entry) else { continue };
                let ask = || is_wanted(&String::from_utf8_lossy(name)).then(Vec::new);
                let Some(found) = copies.entry(name).or_insert_with(ask) else { continue };
                for range in dwarf.die_ranges(unit, &entry)? {
                    found.push(range.map(|it| it.begin..it.end)?);
                }
            }
            // A linker leaves the DWARF of a discarded function at address zero, over real code.
            gimli::DW_TAG_subprogram if has(gimli::DW_AT_low_pc) => {
                entries.read_attributes(kind.attributes(), &mut entry.attrs)?;
                let start = entry.attr_value(gimli::DW_AT_low_pc);
                is_discarded =
                    start.map_or(Ok(None), |it| dwarf.attr_address(unit, it))? == Some(0);
            }
            tag => {
                is_discarded &= tag != gimli::DW_TAG_subprogram || !has(gimli::DW_AT_ranges);
                entries.skip_attributes(kind.attributes())?;
            }
        }
    }
    Ok(())
}

/// Finds the name of an inlined copy's function: the linkage name if there is one.
struct OriginNames<'a, 'b> {
    dwarf: &'b Dwarf<Slice<'a>>,
    headers: &'b [UnitHeader<Slice<'a>>],
    /// The units that others refer to, by their index in `headers`.
    known: FxHashMap<usize, Unit<Slice<'a>>>,
}

impl<'a, 'b> OriginNames<'a, 'b> {
    fn new(dwarf: &'b Dwarf<Slice<'a>>, headers: &'b [UnitHeader<Slice<'a>>]) -> Self {
        Self { dwarf, headers, known: FxHashMap::default() }
    }

    fn of_copy(&mut self, home: &Unit<Slice<'a>>, copy: &Die<'a>) -> Option<&'a [u8]> {
        let mut reference = copy.attr_value(gimli::DW_AT_abstract_origin)?;
        let mut other_unit = None;
        for _ in 0..LONGEST_CHAIN {
            let offset = match reference {
                AttributeValue::UnitRef(offset) => offset,
                AttributeValue::DebugInfoRef(offset) => {
                    let (index, offset) = self.open_unit_at(offset.0)?;
                    other_unit = Some(index);
                    offset
                }
                _ => return None,
            };
            let unit = other_unit.map_or(home, |index| &self.known[&index]);
            let entry = unit.entry(offset).ok()?;
            let first_of = |names: &[_]| names.iter().find_map(|&name| entry.attr_value(name));
            let names =
                [gimli::DW_AT_linkage_name, gimli::DW_AT_MIPS_linkage_name, gimli::DW_AT_name];
            if let Some(name) = first_of(&names) {
                return Some(self.dwarf.attr_string(unit, name).ok()?.slice());
            }
            reference = first_of(&[gimli::DW_AT_abstract_origin, gimli::DW_AT_specification])?;
        }
        None
    }

    /// The index of the unit that contains this `.debug_info` offset, and the offset in that unit.
    fn open_unit_at(&mut self, offset: usize) -> Option<(usize, UnitOffset)> {
        let index = self.headers.partition_point(|it| it.offset().0 <= offset).checked_sub(1)?;
        let header = self.headers[index];
        if let Entry::Vacant(place) = self.known.entry(index) {
            place.insert(self.dwarf.unit(header).ok()?);
        }
        Some((index, UnitOffset(offset - header.offset().0)))
    }
}
