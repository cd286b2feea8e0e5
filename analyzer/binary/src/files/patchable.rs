//! Finds the patchable bytes of code, which may differ from the file while it runs: those that a
//! loader relocates, and those that Linux lists in order to patch them.

use std::ops::Range;

use goblin::elf::sym::{STT_FUNC, Sym};
use qperf_format::arch::ArchId;
use qperf_format::section::Section;

use super::binary::Binary;
use super::elf::{ElfFile, PATCHABLE_SECTION};

/// How many bytes are patched at a site.
#[derive(Clone, Copy)]
enum Length {
    Fixed(u64),
    /// The length is in the table entry's byte at this offset.
    At(usize),
}

/// A layout of the entries of a table of patch sites. Each entry starts with the site's address.
#[derive(Clone, Copy)]
struct Layout {
    size: usize,
    /// The size of an absolute address, or `None` for a 32-bit distance from the entry.
    absolute: Option<usize>,
    length: Length,
}

const fn relative(size: usize, length: Length) -> Layout {
    Layout { size, absolute: None, length }
}

const fn absolute(word: usize, size: usize, length: Length) -> Layout {
    Layout { size, absolute: Some(word), length }
}

/// Linux's tables of patch sites, by the start of the section's name, with each known layout.
const TABLES: [(&str, &[Layout]); 14] = {
    use Length::{At, Fixed};
    [
        (".altinstructions", &[relative(14, At(12)), relative(13, At(10)), relative(12, At(10))]),
        (".alternative", &[relative(16, At(10))]),
        (".parainstructions", &[absolute(8, 16, At(9)), absolute(4, 8, At(5))]),
        (
            "__jump_table",
            &[relative(16, Fixed(5)), relative(12, Fixed(5)), absolute(4, 12, Fixed(4))],
        ),
        ("__mcount_loc", &[absolute(8, 8, Fixed(8)), absolute(4, 4, Fixed(5))]),
        ("__patchable_function_entries", &[absolute(8, 8, Fixed(16))]),
        (".static_call_sites", &[relative(8, Fixed(6))]),
        (".retpoline_sites", &[relative(4, Fixed(6))]),
        (".return_sites", &[relative(4, Fixed(6))]),
        (".call_sites", &[relative(4, Fixed(5))]),
        (".ibt_endbr_seal", &[relative(4, Fixed(4))]),
        (".cfi_sites", &[relative(4, Fixed(16))]),
        (".smp_locks", &[relative(4, Fixed(1))]),
        ("runtime_", &[relative(4, Fixed(16))]),
    ]
};

/// In the kernel itself, these tables have no sections but lie between two symbols.
const MERGED_TABLES: [[&str; 3]; 3] = [
    ["__jump_table", "__start___jump_table", "__stop___jump_table"],
    ["__mcount_loc", "__start_mcount_loc", "__stop_mcount_loc"],
    [".static_call_sites", "__start_static_call_sites", "__stop_static_call_sites"],
];

/// `nop`, `paciasp` and `autiasp`, which Linux for AArch64 may replace anywhere.
const AARCH64_PLACEHOLDERS: [u32; 3] = [0xd503_201f, 0xd503_233f, 0xd503_23bf];

fn section_at(sections: &[Section], address: u64) -> Option<usize> {
    let after = sections.partition_point(|section| section.address <= address);
    after.checked_sub(1).filter(|&index| address < sections[index].end())
}

/// Marks these addresses as patchable, in the section that contains the first or the last of them.
fn mark(sections: &mut [Section], addresses: Range<u64>) {
    let last = addresses.end.saturating_sub(1);
    if let Some(index) = section_at(sections, addresses.start).or(section_at(sections, last)) {
        sections[index].mark_patchable(addresses);
    }
}

/// Marks the sites in one of Linux's tables. Uses the layout under which most sites are in code.
fn mark_table(sections: &mut [Section], name: &[u8], address: u64, table: &[u8]) {
    let known = TABLES.iter().filter(|(start, _)| name.starts_with(start.as_bytes()));
    let layouts = known.flat_map(|(_, layouts)| *layouts);
    // Where the assembler aligns each entry, the last one has no padding after it.
    let fits = |it: &&Layout| match (table.len() % it.size, it.absolute, it.length) {
        (rest, Some(_), Length::At(offset)) => rest == 0 || rest > offset,
        (rest, ..) => rest == 0,
    };
    let readings = layouts.filter(fits).map(|layout| {
        let entries = table.chunks(layout.size).zip((0..).step_by(layout.size));
        let sites = entries.filter_map(|(entry, at)| site(layout, address.wrapping_add(at), entry));
        Vec::from_iter(sites.filter(|site| section_at(sections, site.start).is_some()))
    });
    for site in readings.max_by_key(Vec::len).unwrap_or_default() {
        mark(sections, site);
    }
}

fn site(layout: &Layout, address: u64, entry: &[u8]) -> Option<Range<u64>> {
    let start = match layout.absolute {
        Some(word) => entry[..word].iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)),
        None => address.wrapping_add_signed(i32::from_le_bytes(*entry.first_chunk()?).into()),
    };
    let length = match layout.length {
        Length::Fixed(length) => length,
        Length::At(offset) => entry[offset].into(),
    };
    Some(start..start.checked_add(length)?)
}

/// The executable sections, sorted by address, with their patchable bytes marked.
pub fn marked_sections(binary: &Binary) -> Vec<Section> {
    let (mut sections, file) = (binary.sections(), &binary.code);
    let (code, word) = (&mut sections, u64::from(file.arch.word));
    let recorded = file.content(PATCHABLE_SECTION).unwrap_or_default().1;
    for &[start, end] in recorded.as_chunks::<8>().0.as_chunks().0 {
        mark(code, u64::from_le_bytes(start)..u64::from_le_bytes(end));
    }
    for section in file.sections.iter().filter(|section| section.is_alloc()) {
        for relocation in file.relocations(section) {
            mark(code, relocation.r_offset..relocation.r_offset.saturating_add(word));
        }
        let name = file.name_of(section);
        mark_table(code, name, section.sh_addr, file.stored(section).unwrap_or_default());
        if name == b".static_call.text" {
            mark(code, section.sh_addr..section.sh_addr.saturating_add(section.sh_size));
        }
    }
    let is_kernel = binary.is_linux_kernel();
    for [name, start, end] in MERGED_TABLES {
        if is_kernel && let [Some(start), Some(end)] = binary.addresses_of([start, end]) {
            let table = file.loaded(start, end.wrapping_sub(start)).unwrap_or_default();
            mark_table(code, name.as_bytes(), start, table);
        }
    }
    let is_linux = is_kernel || file.section(".modinfo").is_some();
    let placeholders: &[u32] = match file.arch.id {
        ArchId::Aarch64 => &AARCH64_PLACEHOLDERS,
        ArchId::Riscv64 | ArchId::Riscv32 | ArchId::X86_64 | ArchId::I386 => &[],
        ArchId::Loongarch64 | ArchId::CortexM | ArchId::Arm => &[],
    };
    for section in &mut sections {
        // A word of zeros among the code may be a variable, which the guest writes as it runs.
        mark_words(section, file.arch.word.into(), |word| word.iter().all(|&byte| byte == 0));
        if is_linux && !placeholders.is_empty() {
            mark_words(section, 4, |word| placeholders.iter().any(|it| it.to_le_bytes() == word));
        }
        mark_variables(file, section);
    }
    sections
}

fn mark_words(section: &mut Section, size: usize, is_patchable: impl Fn(&[u8]) -> bool) {
    let skipped = (section.address.wrapping_neg() % size as u64) as usize;
    let words = section.bytes.get(skipped..).unwrap_or_default().chunks_exact(size);
    let words = words.zip((skipped as u64..).step_by(size)).filter(|(word, _)| is_patchable(word));
    for start in Vec::from_iter(words.map(|(_, offset)| section.address + offset)) {
        section.mark_patchable(start..start + size as u64);
    }
}

/// Marks all but the functions of a writable code section, since the rest may be variables.
fn mark_variables(file: &ElfFile, section: &mut Section) {
    if !file.code_sections().any(|it| it.sh_addr == section.address && it.is_writable()) {
        return;
    }
    let symbols = file.symbols();
    let functions = symbols.iter().filter(|(_, it)| it.st_type() == STT_FUNC && it.st_size > 0);
    let start_of = |function: &Sym| function.st_value & !file.arch.instruction_set_bits;
    let mut functions = Vec::from_iter(functions.map(|(_, it)| (start_of(it), it.st_size)));
    functions.retain(|(start, _)| section.addresses().contains(start));
    functions.sort_unstable();
    let mut covered = section.address;
    for &(start, size) in &functions {
        section.mark_patchable(covered..start);
        covered = covered.max(start.saturating_add(size));
    }
    if !functions.is_empty() {
        section.mark_patchable(covered..section.end());
    }
}
