//! Finds the bytes of code that may differ from the file while it runs: those that a loader
//! relocates, and those that Linux lists in order to patch them.

use std::ops::Range;

use goblin::elf::sym::STT_FUNC;
use qperf_format::arch::AARCH64;
use qperf_format::section::Section;

use super::binary::Binary;
use super::elf::{ElfFile, LOOSE_SECTION};

#[derive(Clone, Copy)]
enum Length {
    Fixed(u64),
    /// The entry has it, in the byte at this offset.
    At(usize),
}

/// One layout of a table's entries. Each starts with the address of the patched code.
#[derive(Clone, Copy)]
struct Layout {
    size: usize,
    /// How many bytes the address has, if it is absolute. Otherwise it has 32 bits, and counts from
    /// the entry.
    absolute: Option<usize>,
    length: Length,
}

const fn relative(size: usize, length: Length) -> Layout {
    Layout { size, absolute: None, length }
}

const fn absolute(word: usize, size: usize, length: Length) -> Layout {
    Layout { size, absolute: Some(word), length }
}

/// Linux's tables by the start of their sections' names, with the layouts of different versions and
/// architectures.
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

/// `nop`, `paciasp` and `autiasp`, which Linux for Arm may replace anywhere.
const ARM_PLACEHOLDERS: [u32; 3] = [0xd503_201f, 0xd503_233f, 0xd503_23bf];

struct Code<'a>(&'a mut [Section]);

impl Code<'_> {
    fn index_at(&self, address: u64) -> Option<usize> {
        let after = self.0.partition_point(|section| section.address <= address);
        after.checked_sub(1).filter(|&index| address < self.0[index].end())
    }

    fn loosen(&mut self, addresses: Range<u64>) {
        let last = addresses.end.saturating_sub(1);
        if let Some(index) = self.index_at(addresses.start).or_else(|| self.index_at(last)) {
            self.0[index].loosen(addresses);
        }
    }

    /// Reads a table in the layout under which most of its entries lead to code.
    fn loosen_listed(&mut self, name: &[u8], address: u64, table: &[u8]) {
        let known = TABLES.iter().filter(|(start, _)| name.starts_with(start.as_bytes()));
        let layouts = known
            .flat_map(|(_, layouts)| *layouts)
            .filter(|it| table.len().is_multiple_of(it.size));
        let readings = layouts.map(|layout| {
            let entries = table.chunks_exact(layout.size).zip((0..).step_by(layout.size));
            let sites = entries
                .filter_map(|(entry, offset)| site(layout, address.wrapping_add(offset), entry));
            Vec::from_iter(sites.filter(|site| self.index_at(site.start).is_some()))
        });
        for site in readings.max_by_key(Vec::len).unwrap_or_default() {
            self.loosen(site);
        }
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

/// The executable sections, sorted by address, with all that may change in them marked as loose.
pub fn marked_sections(binary: &Binary) -> Vec<Section> {
    let (mut sections, file) = (binary.sections(), &binary.code);
    let (mut code, word) = (Code(&mut sections), u64::from(file.arch.word));
    let stated = file.content(LOOSE_SECTION).unwrap_or_default().1;
    for &[start, end] in stated.as_chunks::<8>().0.as_chunks().0 {
        code.loosen(u64::from_le_bytes(start)..u64::from_le_bytes(end));
    }
    for section in file.sections.iter().filter(|section| section.is_alloc()) {
        for relocation in file.relocations(section) {
            code.loosen(relocation.r_offset..relocation.r_offset.saturating_add(word));
        }
        let name = file.name_of(section);
        code.loosen_listed(name, section.sh_addr, file.stored(section).unwrap_or_default());
        if name == b".static_call.text" {
            code.loosen(section.sh_addr..section.sh_addr.saturating_add(section.sh_size));
        }
    }
    let is_kernel = binary.is_linux_kernel();
    for [name, start, end] in MERGED_TABLES.into_iter().filter(|_| is_kernel) {
        if let [Some(start), Some(end)] = binary.addresses_of([start, end]) {
            let table = file.loaded(start, end.wrapping_sub(start)).unwrap_or_default();
            code.loosen_listed(name.as_bytes(), start, table);
        }
    }
    let is_linux_for_arm =
        *file.arch == AARCH64 && (is_kernel || file.section(".modinfo").is_some());
    for section in &mut sections {
        // A word of zeros among the code is room for a variable.
        loosen_words(section, file.arch.word.into(), |word| word.iter().all(|&byte| byte == 0));
        if is_linux_for_arm {
            loosen_words(section, 4, |word| {
                ARM_PLACEHOLDERS.iter().any(|it| it.to_le_bytes() == word)
            });
        }
        loosen_variables(file, section);
    }
    sections
}

fn loosen_words(section: &mut Section, size: usize, is_loose: impl Fn(&[u8]) -> bool) {
    let skipped = (section.address.wrapping_neg() % size as u64) as usize;
    let words = section.bytes.get(skipped..).unwrap_or_default().chunks_exact(size);
    let words = words.zip((skipped as u64..).step_by(size)).filter(|(word, _)| is_loose(word));
    for start in Vec::from_iter(words.map(|(_, offset)| section.address + offset)) {
        section.loosen(start..start + size as u64);
    }
}

/// In a section that holds both code and variables, only functions stay as they are.
fn loosen_variables(file: &ElfFile, section: &mut Section) {
    if !file.code_sections().any(|it| it.sh_addr == section.address && it.is_writable()) {
        return;
    }
    let symbols = file.symbols_in(file.symbol_section());
    let functions = symbols.iter().filter(|(_, it)| it.st_type() == STT_FUNC && it.st_size > 0);
    let functions =
        functions.map(|(_, it)| (it.st_value & !file.arch.instruction_set_bits, it.st_size));
    let mut functions =
        Vec::from_iter(functions.filter(|(start, _)| section.addresses().contains(start)));
    functions.sort_unstable();
    let mut covered = section.address;
    for &(start, size) in &functions {
        section.loosen(covered..start);
        covered = covered.max(start.saturating_add(size));
    }
    if !functions.is_empty() {
        section.loosen(covered..section.end());
    }
}
