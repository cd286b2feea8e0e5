//! Names the PLT stubs through which a program calls a shared library, such as `memcpy@plt`. Each
//! stub jumps through a slot of the GOT, and the relocation of that slot names the function.

use goblin::elf::SectionHeader;
use goblin::elf::sym::STT_GNU_IFUNC;
use qperf_format::arch::ArchId;
use rustc_hash::FxHashMap;

use super::elf::{ElfFile, lists_relocations};

/// The start, name and section of each stub. Code before the first stub takes the section's name.
pub fn stubs(file: &ElfFile) -> Vec<(u64, String, &SectionHeader)> {
    let is_table = |it: &&SectionHeader| {
        [".plt", ".iplt"].iter().any(|name| file.name_of(it).starts_with(name.as_bytes()))
    };
    let tables = Vec::from_iter(file.code_sections().filter(is_table));
    let names = if tables.is_empty() { FxHashMap::default() } else { slot_names(file) };
    let mut stubs = Vec::new();
    for table in tables {
        let (code, first) = (file.stored(table).unwrap_or_default(), stubs.len());
        // Every stub for x86 starts at a multiple of eight, perhaps with an `endbr`.
        let step = if matches!(file.arch.id, ArchId::X86_64 | ArchId::I386) { 8 } else { 4 };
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

/// The name of the function whose address the loader puts in each slot, by the slot's address.
fn slot_names(file: &ElfFile) -> FxHashMap<u64, &[u8]> {
    let mut resolvers = file.symbols();
    resolvers.retain(|(_, symbol)| symbol.st_type() == STT_GNU_IFUNC);
    resolvers.sort_by_key(|(name, _)| name.len());
    let mut names = FxHashMap::default();
    for list in file.sections.iter().filter(|it| it.is_alloc() && lists_relocations(it)) {
        let symbols = file.symbols_in(file.sections.get(list.sh_link as usize));
        for relocation in file.relocations(list) {
            // A slot without a symbol is filled by the IFUNC resolver at the addend.
            let symbol = match relocation.r_sym {
                0 => resolvers.iter().find(|it| Some(it.1.st_value as i64) == relocation.r_addend),
                index => symbols.get(index),
            };
            names.extend(symbol.map(|&(name, _)| (relocation.r_offset, name)));
        }
    }
    names
}

/// The address of the slot that the code jumps through, if the code is a stub.
fn slot(file: &ElfFile, address: u64, code: &[u8]) -> Option<u64> {
    let word = |at: usize| Some(i32::from_le_bytes(*code.get(at..)?.first_chunk()?));
    let (base, distance) = match file.arch.id {
        // `endbr64` and a `bnd` prefix may come before `jmp *distance(%rip)`.
        ArchId::X86_64 => {
            let rest = code.strip_prefix(b"\xf3\x0f\x1e\xfa").unwrap_or(code);
            let rest = rest.strip_prefix(b"\xf2").unwrap_or(rest).strip_prefix(b"\xff\x25")?;
            let at = code.len() - rest.len();
            (address, i64::from(word(at)?) + at as i64 + 4)
        }
        // The jump is absolute, or in position-independent code relative to the GOT in `ebx`.
        ArchId::I386 => {
            let rest = code.strip_prefix(b"\xf3\x0f\x1e\xfb").unwrap_or(code);
            let base = match rest.first_chunk()? {
                b"\xff\x25" => 0,
                b"\xff\xa3" => file.section(".got.plt").or(file.section(".got"))?.sh_addr,
                _ => return None,
            };
            let distance = word(code.len() - rest.len() + 2)?;
            return Some(file.arch.wrap(base.wrapping_add_signed(distance.into())));
        }
        // Two additions to the program counter come before the load.
        ArchId::Arm => {
            let field = |at, opcode| {
                word(at).filter(|it| it.cast_unsigned() >> 12 == opcode).map(|it| it & 0xfff)
            };
            let rotated = |it: i32| (it & 0xff).rotate_right(2 * (it >> 8).cast_unsigned());
            let upper = rotated(field(0, 0xe28fc)?).wrapping_add(rotated(field(4, 0xe28cc)?));
            (address, i64::from(upper) + i64::from(field(8, 0xe5bcf)?) + 8)
        }
        // `bti c` may come before `adrp x16` and the load.
        ArchId::Aarch64 => {
            let at = if word(0)?.cast_unsigned() == 0xd503_245f { 4 } else { 0 };
            let adrp = word(at).filter(|it| it.cast_unsigned() & 0x9f00_001f == 0x9000_0010)?;
            let pages = i64::from(adrp << 8 >> 13 << 2 | adrp >> 29 & 3);
            let offset = i64::from(word(at + 4)? >> 10 & 0xfff) * 8;
            (address.wrapping_add(at as u64) & !0xfff, (pages << 12) + offset)
        }
        // `pcaddu12i` comes before the load.
        ArchId::Loongarch64 => {
            let (upper, load) = (word(0).filter(|it| it >> 25 == 0xe)?, word(4)?);
            (address, (i64::from(upper << 7 >> 12) << 12) + i64::from(load << 10 >> 20))
        }
        // `auipc t3` comes before the load.
        ArchId::Riscv64 | ArchId::Riscv32 => {
            let (upper, load) = (word(0).filter(|it| it & 0xfff == 0xe17)?, word(4)?);
            (address, i64::from(upper & !0xfff) + i64::from(load >> 20))
        }
        // Stubs in Thumb code are not recognized.
        ArchId::CortexM => return None,
    };
    Some(base.wrapping_add_signed(distance))
}
