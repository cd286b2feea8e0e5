//! Reads an ELF's code symbols into ranges of addresses, each with its best name first.

use std::ops::Range;

use goblin::elf::sym::{STB_LOCAL, STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE, STT_OBJECT, Sym};

use super::elf::{ElfFile, holds_code};
use super::plt::stubs;

#[derive(Debug)]
pub struct Symbol {
    pub start: u64,
    pub end: u64,
    /// Every name of this address, the most informative first.
    pub names: Vec<String>,
    /// Whether the symbol's type is `STT_FUNC`. Labels in assembly often have no type.
    pub is_function: bool,
    /// Whether the symbol has a size. One without reaches to the next.
    pub(crate) has_size: bool,
    /// Whether this is a label in assembly that no other file can refer to.
    pub(crate) is_local_label: bool,
}

impl Symbol {
    /// Whether this is a compiler helper: code that functions share, such as an outlined fragment.
    pub fn is_helper(&self) -> bool {
        const HELPERS: [&str; 4] =
            ["OUTLINED_FUNCTION_", "__riscv_save_", "__riscv_restore_", "__x86.get_pc_thunk."];
        self.is_switch_helper() || HELPERS.iter().any(|start| self.names[0].starts_with(start))
    }

    /// Whether this is a thunk that passes a call on: x86's retpoline, a linker's veneer for a far
    /// call, or the code that adjusts `this` for a virtual function of C++.
    pub fn is_thunk(&self) -> bool {
        /// A compiler may copy a whole function into its thunk.
        const LONGEST_ADJUSTMENT: u64 = 24;
        let is_thunk = |name: &str| match name.strip_prefix("__") {
            Some(name) => {
                ["x86_indirect_", "llvm_retpoline_"].iter().any(|it| name.starts_with(it))
                    || ["_veneer", "_from_thumb", "_from_arm"].iter().any(|it| name.ends_with(it))
                    || name.split('_').next().is_some_and(|kind| kind.ends_with("Thunk"))
            }
            None => {
                ["_ZThn", "_ZTv0"].iter().any(|it| name.starts_with(it))
                    && self.end - self.start <= LONGEST_ADJUSTMENT
            }
        };
        self.names.iter().any(|name| is_thunk(name))
    }

    /// Whether this is the thunk that stands for a return.
    pub fn is_return_thunk(&self) -> bool {
        self.names.iter().any(|name| name.ends_with("_return_thunk"))
    }

    /// Whether this is a helper that returns to a case of its caller's `switch`.
    pub fn is_switch_helper(&self) -> bool {
        self.names[0].starts_with("__gnu_thumb1_case_")
    }

    /// Whether this is a `.cold` or `.part` piece, which a compiler split off a function.
    pub fn is_piece(&self) -> bool {
        self.is_cold() || self.names[0].contains(".part.")
    }

    /// Whether this is a `.cold` piece, which holds code that a compiler expects to run seldom.
    pub fn is_cold(&self) -> bool {
        self.names[0].contains(".cold")
    }
}

#[derive(Default)]
pub struct SymbolTable {
    /// The symbols, sorted by address.
    pub symbols: Vec<Symbol>,
    /// The local labels that are part of a function without a size. Flags may still name them.
    pub labels: Vec<Symbol>,
    /// The ranges of data among the code, such as literal pools, sorted by address.
    pub data: Vec<Range<u64>>,
    /// The sorted ranges of Thumb code. Without `$t` symbols, a function with an odd address is
    /// Thumb, and without any symbols an odd entry point makes all code Thumb.
    pub thumb: Vec<Range<u64>>,
}

/// One entry of the ELF's symbol table. Entries that share an address become one [`Symbol`].
struct RawSymbol {
    start: u64,
    section_end: u64,
    name: String,
    header: Sym,
}

impl SymbolTable {
    /// Reads the symbols from `file`, which is either `code` or its debug file.
    pub(super) fn read(file: &ElfFile, code: &ElfFile) -> Self {
        // Assemblers mark where data starts with `$d`, and where code resumes with `$x`, `$a` or `$t`.
        let (mut mappings, mut named): (Vec<_>, Vec<_>) =
            raw_symbols(file).into_iter().partition(|symbol| symbol.name.starts_with('$'));
        for (start, name, section) in stubs(code) {
            // The PLT's header is not typed as a function, because the stubs enter it by a jump.
            let st_info = if name.ends_with("@plt") { STT_FUNC } else { STT_NOTYPE };
            let header = Sym { st_info, ..Sym::default() };
            let section_end = section.sh_addr.saturating_add(section.sh_size);
            named.push(RawSymbol { start, section_end, name, header });
        }
        mappings.sort_by_key(|symbol| symbol.start);
        let ranges_of = |kind| {
            let starts = mappings.iter().enumerate().filter(|(_, it)| it.name.starts_with(kind));
            Vec::from_iter(starts.map(|(index, symbol)| {
                let next = mappings.get(index + 1).map_or(u64::MAX, |next| next.start);
                symbol.start..next.min(symbol.section_end)
            }))
        };
        let (data, mut thumb) = (ranges_of("$d"), ranges_of("$t"));

        named.sort_by(|a, b| a.start.cmp(&b.start).then_with(|| rank(a).cmp(&rank(b))));
        let groups: Vec<_> = named.chunk_by(|a, b| a.start == b.start).collect();
        let mut symbols = Vec::new();
        let mut sized_until = 0;
        for (index, group) in groups.iter().enumerate() {
            let best = &group[0];
            let is_function = best.header.st_type() == STT_FUNC;
            let next = groups.get(index + 1).map_or(u64::MAX, |next| next[0].start);
            // A symbol without a size reaches to the next one.
            let end = match best.header.st_size {
                0 => next,
                size => best.start.saturating_add(size),
            };
            // A label inside a function must not take the rest of that function for itself.
            let is_inner_label = best.start < sized_until && !is_function;
            if best.header.st_type() != STT_OBJECT && !is_inner_label {
                let names = group.iter().map(|symbol| symbol.name.clone()).collect();
                let end = end.min(best.section_end);
                let has_size = best.header.st_size > 0;
                let is_local = group
                    .iter()
                    .all(|it| it.header.st_bind() == STB_LOCAL && it.header.st_shndx != 0);
                let is_local_label = is_local && !is_function && !has_size;
                symbols.push(Symbol {
                    start: best.start,
                    end,
                    names,
                    is_function,
                    has_size,
                    is_local_label,
                });
            }
            if mappings.is_empty() && best.header.st_value != best.start {
                thumb.push(best.start..end.min(next));
            }
            if best.header.st_size > 0 {
                sized_until = sized_until.max(end);
            }
        }
        let starts_in_thumb = code.header.e_entry & code.arch.instruction_set_bits != 0;
        if mappings.is_empty() && symbols.is_empty() && starts_in_thumb {
            thumb.push(0..u64::MAX);
        }
        Self { symbols, labels: Vec::new(), data, thumb }
    }

    /// The innermost symbol that contains `address`. The name of a nearby symbol would mislead.
    pub fn at(&self, address: u64) -> Option<&Symbol> {
        const MOST_NESTED: usize = 8;
        let after = self.symbols.partition_point(|symbol| symbol.start <= address);
        self.symbols[..after].iter().rev().take(MOST_NESTED).find(|symbol| address < symbol.end)
    }
}

fn raw_symbols(file: &ElfFile) -> Vec<RawSymbol> {
    let symbol = |(name, mut header): (&[u8], Sym)| {
        let section = file.sections.get(header.st_shndx).filter(|section| holds_code(section))?;
        // A shared library's names may end in a version.
        let mut name =
            String::from_utf8_lossy(name.split(|&byte| byte == b'@').next()?).into_owned();
        if header.st_type() == STT_GNU_IFUNC {
            name += "@resolver";
            header.st_info = header.st_bind() << 4 | STT_FUNC;
        }
        let start = header.st_value & !file.arch.instruction_set_bits;
        let section_end = section.sh_addr.checked_add(section.sh_size)?;
        let is_wanted = matches!(header.st_type(), STT_FUNC | STT_NOTYPE | STT_OBJECT)
            && (section.sh_addr..section_end).contains(&start)
            && !name.is_empty()
            && !name.starts_with(".L");
        is_wanted.then_some(RawSymbol { start, section_end, name, header })
    };
    file.symbols().into_iter().filter_map(symbol).collect()
}

/// Linker scripts label these regions, often with an `s` for the start or an `e` for the end.
const REGIONS: [&str; 4] = ["text", "kernel", "trampoline", "init"];

/// Orders the names of one address, so that the most informative one sorts first.
fn rank(symbol: &RawSymbol) -> impl Ord {
    let RawSymbol { name, header, .. } = symbol;
    let bare = name.trim_start_matches('_');
    let is_region = |word: &str| {
        let without_prefix = word.strip_prefix(['s', 'e']).filter(|it| REGIONS.contains(it));
        REGIONS.contains(&without_prefix.unwrap_or(word))
    };
    let marks_a_section = is_region(bare)
        || bare.split('_').any(|word| word.ends_with("text") && !word.ends_with("context"))
        || bare.ends_with("_start")
        || bare.ends_with("_end");
    (
        header.st_size == 0,
        header.st_type() != STT_FUNC,
        marks_a_section,
        // Every Linux kernel module has these as aliases of its own functions.
        matches!(bare, "init_module" | "cleanup_module"),
        header.st_bind() == STB_LOCAL,
        name.len() - bare.len(),
        name.as_str(),
    )
}
