//! Links an object, such as a kernel module, on its own and at a made-up address.

use std::borrow::Cow;

use goblin::elf::SectionHeader;
use goblin::elf::section_header::{SHF_COMPRESSED, SHF_GROUP, SHT_NOBITS};
use goblin::elf::sym::{STB_WEAK, STT_SECTION, Sym};

use super::relocations::{Action, Kind};
use crate::error::{Error, Flaw};
use crate::files::{
    CODE, Depth, Draft, ET_LAID_OUT, ElfFile, Label, Part, holds_code, lists_relocations,
};

/// DWARF below this address is suspected of describing discarded code.
const BASE: u64 = 1 << 20;
const MAX_ALIGNMENT: u64 = 1 << 16;
const MAX_HOLLOW_BYTES: u64 = 1 << 28;
/// How far past the code the functions of other files are taken to be.
const OUTSIDE_GAP: u64 = 64;

pub fn link(object: &ElfFile, depth: Depth) -> Result<ElfFile, Error> {
    let mut draft = Draft::new(object.arch, ET_LAID_OUT);
    let (parts, outside) = lay_out(object, depth, &mut draft)?;
    let part_of = |symbol: &Sym| parts.get(symbol.st_shndx).copied().flatten();
    let symbols = object.symbols_in(object.symbol_section());
    let addresses = Vec::from_iter(symbols.iter().map(|(_, symbol)| {
        part_of(symbol).map_or(outside, |it| draft.parts[it].address.wrapping_add(symbol.st_value))
    }));
    for (&(name, symbol), &address) in symbols.iter().zip(&addresses) {
        let part = part_of(&symbol).filter(|&part| draft.parts[part].flags & CODE == CODE);
        if part.is_some() && symbol.st_type() != STT_SECTION && !name.starts_with(b".L") {
            let (size, info) = (symbol.st_size, symbol.st_info);
            draft.labels.push(Label { name: name.into(), part, address, size, info });
        }
    }
    for list in object.sections.iter().filter(|list| lists_relocations(list)) {
        let Some(&Some(index)) = parts.get(list.sh_info as usize) else { continue };
        let part = &mut draft.parts[index];
        for relocation in object.relocations(list) {
            let Some(kind) = Kind::of(object.arch, relocation.r_type) else { continue };
            let place = part.address.wrapping_add(relocation.r_offset);
            let mut apply = || {
                let rest = part.bytes.to_mut().get_mut(relocation.r_offset as usize..)?;
                kind.apply(rest, *addresses.get(relocation.r_sym)?, relocation.r_addend, place)
            };
            apply().ok_or_else(|| Error::damaged(&object.path, "a relocation is out of range"))?;
            let symbol = &symbols[relocation.r_sym].1;
            let is_same_everywhere = kind.action == Action::Relative
                && part_of(symbol) == Some(index)
                && symbol.st_bind() != STB_WEAK;
            if part.flags & CODE == CODE && !is_same_everywhere {
                draft.loose.push(place - kind.opcode_bytes..place + kind.bytes as u64);
            }
        }
    }
    // An empty section stands for the DWARF that was not asked for.
    if depth == Depth::Code && object.section(".debug_info").is_some() {
        draft.parts.push(Part::new(".debug_info", 0, 0, Cow::default()));
    }
    draft.finish(&object.path)
}

/// Adds the sections in the order that Linux loads them. It gives each one's index among the parts,
/// and an address for all that is in other files.
fn lay_out<'a>(
    object: &'a ElfFile,
    depth: Depth,
    draft: &mut Draft<'a>,
) -> Result<(Vec<Option<usize>>, u64), Error> {
    let group = |section: &SectionHeader| match object.name_of(section) {
        // Linux leaves a byte in the sections that it fills with stubs.
        _ if section.is_executable() && section.sh_size <= 1 => None,
        name if holds_code(section) => Some(u8::from(name.starts_with(b".init"))),
        _ if section.is_alloc() => Some(2),
        _ if depth == Depth::Code || section.sh_flags & u64::from(SHF_GROUP) != 0 => None,
        name => (name.starts_with(b".debug_") || name == b".riscv.attributes").then_some(3),
    };
    let sections = object.sections.iter().enumerate();
    let sections = sections.filter(|(_, it)| it.sh_type != SHT_NOBITS || holds_code(it));
    let mut order = Vec::from_iter(sections.filter_map(|(index, it)| Some((group(it)?, index))));
    order.sort_unstable();
    let (mut parts, mut next, mut outside) = (vec![None; object.sections.len()], BASE, BASE);
    for members in order.chunk_by(|one, other| one.0 == other.0) {
        next = (next + 2 * OUTSIDE_GAP).next_multiple_of(object.arch.page_size);
        for &(_, index) in members {
            let section = &object.sections[index];
            // A debug file leaves room for the code that it was split from.
            let is_hollow = section.sh_type == SHT_NOBITS && section.sh_size <= MAX_HOLLOW_BYTES;
            let room = || is_hollow.then(|| Cow::Owned(vec![0; section.sh_size as usize]));
            let bytes = (object.content_of(section).or_else(room))
                .ok_or_else(|| Error::damaged(&object.path, "a section is cut short"))?;
            next = next.next_multiple_of(section.sh_addralign.clamp(1, MAX_ALIGNMENT));
            let address = if section.is_alloc() { next } else { 0 };
            next += bytes.len() as u64;
            if holds_code(section) {
                outside = (next + OUTSIDE_GAP).next_multiple_of(4);
            }
            parts[index] = Some(draft.parts.len());
            let flags = section.sh_flags as u32 & !(SHF_COMPRESSED | SHF_GROUP);
            let part = Part::new(object.name_of(section), flags, address, bytes);
            draft.parts.push(Part { kind: section.sh_type, ..part });
        }
    }
    if u32::try_from(outside).is_err() {
        return Err(Error::unusable(&object.path, Flaw::TooSparse));
    }
    Ok((parts, outside))
}
