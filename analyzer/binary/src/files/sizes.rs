//! Says how much flash and RAM a file needs, as `size` counts them, and which symbols take that space.

use goblin::elf::SectionHeader;
use goblin::elf::section_header::{SHF_ALLOC, SHF_EXECINSTR, SHF_WRITE, SHT_NOBITS};
use goblin::elf::sym::{STT_FUNC, STT_OBJECT, STT_TLS};

use super::binary::Binary;

/// Flash holds the code, the constants and the initial data. RAM holds all that can be written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub flash: u64,
    pub ram: u64,
}

impl Size {
    /// The size of `bytes` in this section.
    fn within(section: &SectionHeader, bytes: u64) -> Self {
        let has = |flag: u32| section.sh_flags & u64::from(flag) != 0;
        let (is_zeroed, bytes) =
            (section.sh_type == SHT_NOBITS, if has(SHF_ALLOC) { bytes } else { 0 });
        let is_data = is_zeroed || has(SHF_WRITE) && !has(SHF_EXECINSTR);
        Self { flash: if is_zeroed { 0 } else { bytes }, ram: if is_data { bytes } else { 0 } }
    }
}

impl Binary {
    /// `None` for a file that does not describe its own data, such as a list of symbols.
    pub fn size(&self) -> Option<Size> {
        let sizes = self.code.sections.iter().map(|it| Size::within(it, it.sh_size));
        let add = |a: Size, b: Size| Size {
            flash: a.flash.saturating_add(b.flash),
            ram: a.ram.saturating_add(b.ram),
        };
        sizes.reduce(add).filter(|it| it.flash > 0 && !self.is_converted())
    }

    /// Each function and variable with its mangled name. Of several names for one, the first is given.
    pub fn symbol_sizes(&self) -> Vec<(String, Size)> {
        let file = self.symbol_file();
        let mut symbols = file.symbols();
        symbols.retain(|(_, it)| {
            it.st_size > 0 && matches!(it.st_type(), STT_FUNC | STT_OBJECT | STT_TLS)
        });
        symbols.sort_unstable_by_key(|&(name, it)| (it.st_shndx, it.st_value, name));
        symbols.dedup_by_key(|(_, it)| (it.st_shndx, it.st_value));
        // A debug file has the symbols, but all its sections look empty.
        let sections = Vec::from_iter(file.sections.iter().map(|own| {
            self.code.sections.iter().find(|it| self.code.name_of(it) == file.name_of(own))
        }));
        let sized = symbols.into_iter().filter_map(|(name, it)| {
            let size = Size::within((*sections.get(it.st_shndx)?)?, it.st_size);
            Some((String::from_utf8_lossy(name).into_owned(), size))
        });
        sized.collect()
    }
}
