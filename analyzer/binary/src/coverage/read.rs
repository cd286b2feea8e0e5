//! Reads a binary's coverage in one pass over its DWARF, one unit at a time.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::declarations::{Declarations, OpenUnit};
use super::rows::count_lines;
use super::scopes::{CountedCode, bodies};
use super::source_file::SourceCounts;
use crate::files::Binary;
use crate::symbols::{DebugInfo, SplitFile, split_file, units};

/// The counts of each source file, given the count of each address that ran. Code that the linker
/// discarded is left out, and so is a broken unit.
pub fn line_counts(
    binary: &Binary,
    counts: &BTreeMap<u64, u64>,
) -> BTreeMap<PathBuf, SourceCounts> {
    if !binary.has_dwarf() {
        return BTreeMap::new();
    }
    let (info, split) = (DebugInfo::unchecked(binary), split_file(binary));
    let split = split.as_ref().map(SplitFile::sections).unwrap_or_default();
    let (dwarf, code) = (info.dwarf(), CountedCode::new(binary, counts));
    let mut declarations = Declarations::new(&dwarf);
    for unit in units(&dwarf) {
        let full = split.full_unit(&unit, &dwarf);
        let unit = OpenUnit::new(&dwarf, unit, full);
        let bodies = bodies(&unit, &code, &mut declarations);
        count_lines(&unit, &bodies, &code, &mut declarations);
    }
    declarations.into_files()
}
