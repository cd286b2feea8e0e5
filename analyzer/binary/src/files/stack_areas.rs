//! Finds the memory that an ELF's symbols set aside for stacks.

use std::ops::Range;

use goblin::elf::sym::{STT_FILE, STT_OBJECT, STT_SECTION};
use itertools::Itertools;

use super::binary::Binary;

impl Binary {
    /// Each variable and section with "stack" in its name, and each gap between two labels of that kind in
    /// which there is no other symbol. A variable of another name may be a heap that only starts with a stack.
    pub fn stack_areas(&self) -> Vec<Range<u64>> {
        let mut symbols = self.symbol_file().symbols();
        symbols.retain(|(name, it)| {
            it.st_shndx != 0
                && !matches!(it.st_type(), STT_FILE | STT_SECTION)
                && !matches!(name, [] | [b'$' | b'.', ..])
        });
        let is_of_stack = |name: &[u8]| {
            name.windows(5).any(|it| it.eq_ignore_ascii_case(b"stack"))
                || name.windows(3).any(|it| it.eq_ignore_ascii_case(b"stk"))
        };
        let variables = symbols.iter().filter(|(name, it)| it.st_size > 0 && is_of_stack(name));
        let mut areas = Vec::from_iter(
            variables.map(|(_, it)| it.st_value..it.st_value.saturating_add(it.st_size)),
        );
        let sections = self.code.sections.iter().filter(|it| {
            let name = self.code.name_of(it);
            it.is_alloc() && is_of_stack(name) && !name.windows(4).any(|it| it == b"heap")
        });
        areas.extend(sections.map(|it| it.sh_addr..it.sh_addr.saturating_add(it.sh_size)));
        symbols.sort_unstable_by_key(|(_, it)| it.st_value);
        let addresses = symbols.chunk_by(|a, b| a.1.st_value == b.1.st_value);
        for (low, high) in addresses.tuple_windows() {
            let has_label = |at: &[(&[u8], goblin::elf::Sym)]| {
                at.iter().any(|(name, it)| it.st_size == 0 && is_of_stack(name))
            };
            if has_label(low) && has_label(high) && low.iter().all(|(_, it)| it.st_size == 0) {
                areas.push(low[0].1.st_value..high[0].1.st_value);
            }
        }
        areas
    }

    pub fn ends_of_variables(&self) -> Vec<u64> {
        let symbols = self.symbol_file().symbols().into_iter().map(|it| it.1);
        let variables = symbols.filter(|it| it.st_type() == STT_OBJECT && it.st_size > 0);
        variables.map(|it| it.st_value.saturating_add(it.st_size)).collect()
    }
}
