//! Links an object file, such as a kernel module, on its own and at a made-up address.

use std::borrow::Cow;

use goblin::elf::SectionHeader;
use goblin::elf::section_header::{SHF_COMPRESSED, SHF_GROUP, SHT_NOBITS};
use goblin::elf::sym::{STB_WEAK, STT_SECTION, Sym};

use super::relocations::{Action, RelocationType};
use crate::error::{Error, Flaw};
use crate::files::{
    Detail, ET_LAID_OUT, ElfBuilder, ElfFile, NewSection, holds_code, lists_relocations,
};

/// The lowest address used. Below it, the symbolizer may take DWARF to describe discarded code.
const BASE: u64 = 1 << 20;
const MAX_ALIGNMENT: u64 = 1 << 16;
/// A debug file has code sections with a size but no bytes. Up to this size, zeros stand in.
const MAX_NOBITS_BYTES: u64 = 1 << 28;
/// Symbols that other files define are placed this many bytes past the code.
const EXTERNAL_GAP: u64 = 64;

pub fn link(object: &ElfFile, detail: Detail) -> Result<ElfFile, Error> {
    let mut elf = ElfBuilder::new(object.arch, ET_LAID_OUT);
    let (new_indexes, external) = lay_out(object, detail, &mut elf)?;
    let new_index_of = |symbol: &Sym| new_indexes.get(symbol.st_shndx).copied().flatten();
    let symbols = object.symbols();
    let addresses = Vec::from_iter(symbols.iter().map(|(_, symbol)| {
        new_index_of(symbol)
            .map_or(external, |it| elf.sections[it].address.wrapping_add(symbol.st_value))
    }));
    for (&(name, symbol), &address) in symbols.iter().zip(&addresses) {
        if let Some(section) = new_index_of(&symbol)
            && elf.sections[section].is_code()
            && symbol.st_type() != STT_SECTION
            && !name.starts_with(b".L")
        {
            let linked = Sym { st_other: 0, st_shndx: section + 1, st_value: address, ..symbol };
            elf.symbols.push((name.into(), linked));
        }
    }
    for list in object.sections.iter().filter(|list| lists_relocations(list)) {
        let Some(&Some(index)) = new_indexes.get(list.sh_info as usize) else { continue };
        let section = &mut elf.sections[index];
        for relocation in object.relocations(list) {
            let Some(kind) = RelocationType::of(object.arch, relocation.r_type) else { continue };
            let place = section.address.wrapping_add(relocation.r_offset);
            let address = addresses.get(relocation.r_sym);
            let applied = address.and_then(|&it| kind.apply(section, &relocation, it));
            applied.ok_or_else(|| Error::damaged(&object.path, "a relocation is out of range"))?;
            let symbol = &symbols[relocation.r_sym].1;
            // A relative reference within one section is the same wherever that is loaded.
            let is_same_everywhere = kind.action == Action::Relative
                && new_index_of(symbol) == Some(index)
                && symbol.st_bind() != STB_WEAK;
            if section.is_code() && !is_same_everywhere {
                elf.patchable.push(place - kind.opcode_bytes..place + kind.bytes as u64);
            }
        }
    }
    // `CodeOnly` drops the DWARF, so an empty section records that the file has some.
    if detail == Detail::CodeOnly && object.section(".debug_info").is_some() {
        elf.sections.push(NewSection::new(".debug_info", 0, 0, Cow::default()));
    }
    elf.finish(&object.path)
}

/// Adds the sections in the order in which Linux loads them. Returns each section's index in the
/// new file, and the address for all symbols that other files define.
fn lay_out<'a>(
    object: &'a ElfFile,
    detail: Detail,
    elf: &mut ElfBuilder<'a>,
) -> Result<(Vec<Option<usize>>, u64), Error> {
    // The groups are code, init code, data and debug information. `None` drops a section.
    let group = |section: &SectionHeader| match object.name_of(section) {
        // A kernel module's PLT sections have one dummy byte until Linux loads it, so skip them.
        _ if section.is_executable() && section.sh_size <= 1 => None,
        name if holds_code(section) => Some(u8::from(name.starts_with(b".init"))),
        _ if section.is_alloc() => Some(2),
        _ if detail == Detail::CodeOnly || section.sh_flags & u64::from(SHF_GROUP) != 0 => None,
        name => (name.starts_with(b".debug_") || name == b".riscv.attributes").then_some(3),
    };
    let sections = object.sections.iter().enumerate();
    let sections = sections.filter(|(_, it)| it.sh_type != SHT_NOBITS || holds_code(it));
    let mut order = Vec::from_iter(sections.filter_map(|(index, it)| Some((group(it)?, index))));
    order.sort_unstable();
    let mut new_indexes = vec![None; object.sections.len()];
    let (mut next, mut external) = (BASE, BASE);
    for members in order.chunk_by(|one, other| one.0 == other.0) {
        next = (next + 2 * EXTERNAL_GAP).next_multiple_of(object.arch.page_size);
        for &(_, index) in members {
            let section = &object.sections[index];
            let lacks_bytes = section.sh_type == SHT_NOBITS && section.sh_size <= MAX_NOBITS_BYTES;
            let zeros = || lacks_bytes.then(|| Cow::Owned(vec![0; section.sh_size as usize]));
            let bytes = (object.content_of(section).or_else(zeros))
                .ok_or_else(|| Error::damaged(&object.path, "a section is truncated"))?;
            next = next.next_multiple_of(section.sh_addralign.clamp(1, MAX_ALIGNMENT));
            let address = if section.is_alloc() { next } else { 0 };
            next += bytes.len() as u64;
            if holds_code(section) {
                external = (next + EXTERNAL_GAP).next_multiple_of(4);
            }
            new_indexes[index] = Some(elf.sections.len());
            let flags = section.sh_flags as u32 & !(SHF_COMPRESSED | SHF_GROUP);
            let new = NewSection::new(object.name_of(section), flags, address, bytes);
            elf.sections.push(NewSection { kind: section.sh_type, ..new });
        }
    }
    if u32::try_from(external).is_err() {
        return Err(Error::unusable(&object.path, Flaw::TooSparse));
    }
    Ok((new_indexes, external))
}
