//! Lists the source files that a binary was compiled from.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::dwarf::{DebugInfo, units};
use crate::files::Binary;

/// Every file in the DWARF's line tables, headers included. A broken unit is skipped.
pub fn source_files(binary: &Binary) -> BTreeSet<PathBuf> {
    let info = DebugInfo::unchecked(binary);
    let dwarf = info.dwarf();
    // Each header is in thousands of a kernel's units, so its path is put together only once.
    let mut parts = HashSet::new();
    for unit in units(&dwarf) {
        let Some(table) = unit.line_program.as_ref().map(|it| it.header()) else { continue };
        let text = |value| dwarf.attr_string(&unit, value).ok();
        for file in table.file_names() {
            let path =
                [unit.comp_dir, file.directory(table).and_then(text), text(file.path_name())];
            parts.insert(path.map(|part| part.map_or(&[][..], |part| part.slice())));
        }
    }
    parts.into_iter().map(|path| path.into_iter().map(OsStr::from_bytes).collect()).collect()
}
