//! The code symbols of an ELF.

use std::ops::Range;

use goblin::elf::section_header::{SHT_DYNSYM, SHT_SYMTAB};
use goblin::elf::sym::{STB_LOCAL, STT_FUNC, STT_NOTYPE, STT_OBJECT, Sym, Symtab};

use super::file::{ElfFile, holds_code};

#[derive(Debug)]
pub struct Symbol {
    pub start: u64,
    pub end: u64,
    /// Every name of this address, the most telling first.
    pub names: Vec<String>,
    /// Typed as a function, and not a mere label.
    pub is_function: bool,
}

#[derive(Default)]
pub struct SymbolTable {
    /// By address.
    pub symbols: Vec<Symbol>,
    /// Data in the midst of code, by address.
    pub data: Vec<Range<u64>>,
}

struct Entry {
    start: u64,
    section_end: u64,
    name: String,
    raw: Sym,
}

impl SymbolTable {
    pub(super) fn read(file: &ElfFile) -> Self {
        let (mut mappings, mut entries): (Vec<_>, Vec<_>) =
            entries(file).into_iter().partition(|entry| entry.name.starts_with('$'));
        mappings.sort_by_key(|entry| entry.start);
        let data = mappings.iter().enumerate().filter(|(_, entry)| entry.name.starts_with("$d"));
        let data = data.map(|(index, entry)| {
            let next = mappings.get(index + 1).map_or(u64::MAX, |next| next.start);
            entry.start..next.min(entry.section_end)
        });

        entries.sort_by(|a, b| a.start.cmp(&b.start).then_with(|| rank(a).cmp(&rank(b))));
        let groups: Vec<_> = entries.chunk_by(|a, b| a.start == b.start).collect();
        let mut symbols = Vec::new();
        let mut sized_until = 0;
        for (index, group) in groups.iter().enumerate() {
            let best = &group[0];
            let is_function = best.raw.st_type() == STT_FUNC;
            let next = groups.get(index + 1).map_or(u64::MAX, |next| next[0].start);
            // A label without a size reaches to the next symbol; inside a function it is only a label.
            let end = match best.raw.st_size {
                0 => next,
                size => best.start.saturating_add(size),
            };
            let is_inner_label = best.start < sized_until && !is_function;
            if best.raw.st_type() != STT_OBJECT && !is_inner_label {
                let names = group.iter().map(|entry| entry.name.clone()).collect();
                symbols.push(Symbol {
                    start: best.start,
                    end: end.min(best.section_end),
                    names,
                    is_function,
                });
            }
            if best.raw.st_size > 0 {
                sized_until = sized_until.max(end);
            }
        }
        Self { symbols, data: data.collect() }
    }

    /// Never the nearest symbol: only one that covers the address.
    pub fn at(&self, address: u64) -> Option<&Symbol> {
        const MOST_NESTED: usize = 8;
        let after = self.symbols.partition_point(|symbol| symbol.start <= address);
        self.symbols[..after].iter().rev().take(MOST_NESTED).find(|symbol| address < symbol.end)
    }
}

fn entries(file: &ElfFile) -> Vec<Entry> {
    let table = |kind| file.sections.iter().find(|section| section.sh_type == kind);
    let Some(table) = table(SHT_SYMTAB).or_else(|| table(SHT_DYNSYM)) else { return Vec::new() };
    let count = table.sh_size as usize / Sym::size(file.context.container);
    let symbols = Symtab::parse(&file.bytes, table.sh_offset as usize, count, file.context);
    let entry = |raw: Sym| {
        let section = file.sections.get(raw.st_shndx).filter(|section| holds_code(section))?;
        let name = file.string(table.sh_link as usize, raw.st_name)?;
        let start = raw.st_value & !file.arch.instruction_set_bits;
        let section_end = section.sh_addr.checked_add(section.sh_size)?;
        let is_wanted = matches!(raw.st_type(), STT_FUNC | STT_NOTYPE | STT_OBJECT)
            && (section.sh_addr..section_end).contains(&start)
            && !name.is_empty()
            && !name.starts_with(b".L");
        is_wanted.then(|| Entry {
            start,
            section_end,
            name: String::from_utf8_lossy(name).into_owned(),
            raw,
        })
    };
    symbols.unwrap_or_default().iter().filter_map(entry).collect()
}

/// Lower for the name that a reader would rather see, among those of one address.
fn rank(entry: &Entry) -> impl Ord {
    let Entry { name, raw, .. } = entry;
    let bare = name.trim_start_matches('_');
    let marks_a_section =
        bare.contains("text") || bare.ends_with("_start") || bare.ends_with("_end");
    (
        raw.st_size == 0,
        raw.st_type() != STT_FUNC,
        marks_a_section,
        raw.st_bind() == STB_LOCAL,
        name.len() - bare.len(),
        name.as_str(),
    )
}
