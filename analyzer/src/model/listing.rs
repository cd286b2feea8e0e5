//! Disassembles the functions that `annotate` and the page show. The executables are opened again
//! for this, because the wanted functions are known only once there is a profile.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use qperf_binary::{Binary, Disassembler, SymbolTable, demangle, symbolize};
use qperf_format::address::LinkedAddress;

use super::modules::{Image, Instruction};
use super::names::source_line;
use crate::support::{file_and_line, printable};

/// The longest symbol, in bytes, that is listed whole. Of a longer one, only the instructions
/// that have a cost are listed.
const LONGEST_FUNCTION: u64 = 64 << 10;

/// An address whose function is to be listed.
pub struct CodeToList {
    pub code: Instruction,
    /// Functions with the largest sum of importance are listed first, until the size limit is reached.
    pub importance: f64,
    /// Whether an instruction starts here. A caller's address is in the middle of its call.
    pub is_start: bool,
}

pub struct Disassembled {
    pub module: u32,
    pub addresses: Range<u64>,
    pub text: String,
    /// The innermost function that is inlined here, and text such as ", from sched.c:42" for its call.
    pub inlined: Option<(String, String)>,
    /// The file and line in the innermost function.
    pub source: Option<(String, u32)>,
    /// The first address of the function that contains the instruction.
    pub function: u64,
}

/// Instructions, sorted by module and address.
#[derive(Default)]
pub struct Listing(pub Vec<Disassembled>);

struct OpenFile {
    binary: Binary,
    symbols: SymbolTable,
    starts: BTreeSet<u64>,
    chosen: Vec<Range<u64>>,
}

impl Listing {
    /// Lists at most `budget` bytes of code. A file that is gone or has changed contributes nothing.
    pub fn read(images: &[Image], code: impl Iterator<Item = CodeToList>, mut budget: u64) -> Self {
        let (mut files, mut functions) = (BTreeMap::new(), BTreeMap::<_, f64>::new());
        for CodeToList { code, importance, is_start } in code {
            let (module, LinkedAddress(address)) = code;
            let file =
                files.entry(module).or_insert_with(|| OpenFile::of(&images[module as usize]));
            let Some(file) = file else { continue };
            file.starts.extend(is_start.then_some(address));
            let symbol =
                file.symbols.at(address).filter(|it| it.end - it.start <= LONGEST_FUNCTION);
            let alone = is_start.then_some((address, address.saturating_add(1)));
            if let Some(range) = symbol.map(|it| (it.start, it.end)).or(alone) {
                *functions.entry((module, range)).or_default() += importance;
            }
        }
        let mut functions = Vec::from_iter(functions);
        functions.sort_by(|a, b| b.1.total_cmp(&a.1));
        for ((module, (start, end)), _) in functions {
            if end - start <= budget
                && let Some(Some(file)) = files.get_mut(&module)
            {
                budget -= end - start;
                file.chosen.push(start..end);
            }
        }
        let files = files.into_iter().filter_map(|(module, file)| Some((module, file?)));
        Self(files.flat_map(|(module, file)| file.list(module)).collect())
    }

    /// The index of the instruction that contains an address.
    pub fn find(&self, (module, LinkedAddress(address)): Instruction) -> Option<usize> {
        let after =
            self.0.partition_point(|it| (it.module, it.addresses.start) <= (module, address));
        let covers = |it: &Disassembled| it.module == module && it.addresses.contains(&address);
        after.checked_sub(1).filter(|&index| covers(&self.0[index]))
    }

    /// The instructions of each function.
    pub fn functions(&self) -> impl Iterator<Item = &[Disassembled]> {
        self.0.chunk_by(|a, b| (a.module, a.function) == (b.module, b.function))
    }
}

impl OpenFile {
    fn of(image: &Image) -> Option<Self> {
        let binary = image.open()?;
        Some(Self {
            symbols: binary.symbols(),
            binary,
            starts: BTreeSet::new(),
            chosen: Vec::new(),
        })
    }

    fn list(self, module: u32) -> Vec<Disassembled> {
        let mut disassembler = Disassembler::new(&self.binary, &self.symbols);
        let mut listed = Vec::new();
        for range in &self.chosen {
            let instructions = disassembler.list(range.clone(), &self.starts);
            listed.extend(instructions.into_iter().map(|it| Disassembled {
                module,
                addresses: it.addresses,
                text: printable(&it.text).into(),
                inlined: None,
                source: None,
                function: range.start,
            }));
        }
        // One symbol can lie inside another.
        listed.sort_by_key(|it| (it.addresses.start, it.function));
        listed.dedup_by_key(|it| it.addresses.start);
        let addresses = Vec::from_iter(listed.iter_mut().map(|it| (it.addresses.start, it)));
        if !addresses.is_empty() {
            symbolize(&self.binary, addresses, |listed, frames, _| {
                let Some(innermost) = frames.last() else { return };
                let from = source_line(&frames[0])
                    .map(|(file, line)| format!(", from {}", file_and_line(&file, line)));
                let name = || printable(&demangle(&innermost.name)).into();
                listed.inlined = (frames.len() > 1).then(|| (name(), from.unwrap_or_default()));
                listed.source = source_line(innermost);
            });
        }
        listed
    }
}
