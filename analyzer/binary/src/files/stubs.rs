//! Names the stubs through which a program calls a shared library, as `memcpy@plt`.

use goblin::elf::SectionHeader;
use goblin::elf::sym::STT_GNU_IFUNC;
use qperf_format::arch::{AARCH64, ARM, I386, LOONGARCH64, X86_64};
use rustc_hash::FxHashMap;

use super::elf::{ElfFile, lists_relocations};

/// The start and the name of each stub, with the section that it is in. What precedes the first in a
/// section goes by that section's name.
pub fn stubs(file: &ElfFile) -> Vec<(u64, String, &SectionHeader)> {
    let is_table = |it: &&SectionHeader| {
        [".plt", ".iplt"].iter().any(|name| file.name_of(it).starts_with(name.as_bytes()))
    };
    let tables = Vec::from_iter(file.code_sections().filter(is_table));
    let names = if tables.is_empty() { FxHashMap::default() } else { slot_names(file) };
    let mut stubs = Vec::new();
    for table in tables {
        let (code, first) = (file.stored(table).unwrap_or_default(), stubs.len());
        // Every stub for x86 starts at a multiple of eight, perhaps with a landing pad.
        let step = if [&X86_64, &I386].contains(&file.arch) { 8 } else { 4 };
        for offset in (0..code.len()).step_by(step) {
            let start = table.sh_addr.wrapping_add(offset as u64);
            if let Some(name) = slot(file, start, &code[offset..]).and_then(|it| names.get(&it)) {
                stubs.push((start, format!("{}@plt", String::from_utf8_lossy(name)), table));
            }
        }
        if stubs.get(first).is_none_or(|stub| stub.0 != table.sh_addr) {
            stubs.push((table.sh_addr, String::from_utf8_lossy(file.name_of(table)).into(), table));
        }
    }
    stubs
}

/// The function whose address the loader puts at each address.
fn slot_names(file: &ElfFile) -> FxHashMap<u64, &[u8]> {
    let own = file.symbols_in(file.symbol_section());
    let chosen = own.iter().filter(|(_, symbol)| symbol.st_type() == STT_GNU_IFUNC);
    let mut chosen = Vec::from_iter(chosen);
    chosen.sort_by_key(|(name, _)| name.len());
    let mut names = FxHashMap::default();
    for list in file.sections.iter().filter(|it| it.is_alloc() && lists_relocations(it)) {
        let symbols = file.symbols_in(file.sections.get(list.sh_link as usize));
        names.extend(file.relocations(list).iter().filter_map(|relocation| {
            // A slot without a symbol gets the choice of the resolver at the addend.
            let resolver = || {
                chosen
                    .iter()
                    .find(|it| Some(it.1.st_value.cast_signed()) == relocation.r_addend)
                    .copied()
            };
            let symbol =
                if relocation.r_sym == 0 { resolver() } else { symbols.get(relocation.r_sym) };
            Some((relocation.r_offset, symbol?.0))
        }));
    }
    names
}

/// The address that the code loads its target from, if it is a stub.
fn slot(file: &ElfFile, address: u64, code: &[u8]) -> Option<u64> {
    let arch = file.arch;
    let word = |at: usize| Some(i32::from_le_bytes(*code.get(at..)?.first_chunk()?));
    let distance = if *arch == X86_64 {
        let rest = code.strip_prefix(b"\xf3\x0f\x1e\xfa").unwrap_or(code);
        let rest = rest.strip_prefix(b"\xf2").unwrap_or(rest).strip_prefix(b"\xff\x25")?;
        let at = code.len() - rest.len();
        i64::from(word(at)?) + at as i64 + 4
    } else if *arch == I386 {
        let rest = code.strip_prefix(b"\xf3\x0f\x1e\xfb").unwrap_or(code);
        // Code that may be anywhere has the table's address in ebx.
        let base = match rest.first_chunk()? {
            b"\xff\x25" => 0,
            b"\xff\xa3" => file.section(".got.plt").or(file.section(".got"))?.sh_addr,
            _ => return None,
        };
        return Some(
            arch.wrap(base.wrapping_add_signed(word(code.len() - rest.len() + 2)?.into())),
        );
    } else if *arch == ARM {
        // Two additions to the program counter, and a load.
        let field = |at, opcode| {
            word(at).filter(|it| it.cast_unsigned() >> 12 == opcode).map(|it| it & 0xfff)
        };
        let rotated = |field: i32| (field & 0xff).rotate_right(2 * (field >> 8).cast_unsigned());
        let upper = rotated(field(0, 0xe28fc)?).wrapping_add(rotated(field(4, 0xe28cc)?));
        i64::from(upper) + i64::from(field(8, 0xe5bcf)?) + 8
    } else if *arch == AARCH64 {
        const BTI_C: u32 = 0xd503_245f;
        let at = if word(0)?.cast_unsigned() == BTI_C { 4 } else { 0 };
        let (adrp, load) = (word(at)?, word(at + 4)?);
        let pages = i64::from(adrp << 8 >> 13 << 2 | adrp >> 29 & 3);
        let page = (address.wrapping_add(at as u64) & !0xfff).wrapping_add_signed(pages << 12);
        let is_stub = adrp.cast_unsigned() & 0x9f00_001f == 0x9000_0010;
        return is_stub.then_some(page.wrapping_add_signed(i64::from(load >> 10 & 0xfff) * 8));
    } else if *arch == LOONGARCH64 {
        let (upper, load) = (word(0).filter(|it| it >> 25 == 0xe)?, word(4)?);
        (i64::from(upper << 7 >> 12) << 12) + i64::from(load << 10 >> 20)
    } else {
        let (upper, load) = (word(0).filter(|it| it & 0xfff == 0xe17)?, word(4)?);
        i64::from(upper & !0xfff) + i64::from(load >> 20)
    };
    Some(address.wrapping_add_signed(distance))
}
