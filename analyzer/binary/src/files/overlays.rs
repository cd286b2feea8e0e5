//! Makes a file of its own of each overlay: a section of code that runs at the same addresses as
//! another. The plugin then tells overlays apart by their bytes, as it does programs.

use std::path::PathBuf;

use super::binary::Binary;
use super::elf::ET_OVERLAY;
use super::elf_builder::{CODE, ElfBuilder, NewSection};
use crate::error::Error;

impl Binary {
    /// The overlays, with their symbols. Debug information goes by address, so it cannot serve them.
    pub fn overlays(&self) -> Result<Vec<Self>, Error> {
        let (file, mut overlays) = (&self.code, Vec::new());
        for &index in &file.overlays {
            let section = &file.sections[index];
            let (name, Some(bytes)) = (file.name_of(section), file.stored(section)) else {
                continue;
            };
            let mut elf = ElfBuilder::new(file.arch, ET_OVERLAY);
            elf.sections.push(NewSection::new(name, CODE, section.sh_addr, bytes.into()));
            for (name, symbol) in
                self.symbol_file().symbols().into_iter().filter(|(_, it)| it.st_shndx == index)
            {
                elf.add_symbol(name, symbol.st_value, symbol.st_size, symbol.st_info);
            }
            let name = String::from_utf8_lossy(name).replace('/', "_");
            let path = PathBuf::from(format!("{}:{name}", self.name()));
            overlays.push(Self { code: elf.finish(&path)?, debug: None });
        }
        Ok(overlays)
    }
}
