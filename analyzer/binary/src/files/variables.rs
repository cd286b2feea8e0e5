//! Names data addresses after the variables in an ELF's symbol table.

use std::ops::Range;

use goblin::elf::sym::STT_OBJECT;

use super::elf::ElfFile;

/// Each variable's addresses and name, sorted by address.
pub struct Variables(Vec<(Range<u64>, String)>);

impl Variables {
    pub(super) fn read(file: &ElfFile) -> Self {
        let symbols = file.symbols().into_iter();
        let objects = symbols.filter(|(_, it)| it.st_type() == STT_OBJECT && it.st_shndx != 0);
        let mut variables = Vec::from_iter(objects.map(|(name, it)| {
            let addresses = it.st_value..it.st_value.saturating_add(it.st_size.max(1));
            (addresses, String::from_utf8_lossy(name).into_owned())
        }));
        // `.L_MergedGlobals` and the like can go, as each merged variable has its own symbol too.
        variables.retain(|(_, name)| !name.is_empty() && !name.starts_with(".L"));
        variables.sort_by(|a, b| (a.0.start, b.0.end, &b.1).cmp(&(b.0.start, a.0.end, &a.1)));
        Self(variables)
    }

    /// The variable that contains the address, and the offset in that variable.
    pub fn at(&self, address: u64) -> Option<(&str, u64)> {
        let after = self.0.partition_point(|(range, _)| range.start <= address);
        let (range, name) = self.0[..after].last().filter(|(range, _)| address < range.end)?;
        Some((name, address - range.start))
    }
}
