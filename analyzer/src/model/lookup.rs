//! Asks each file, once for all its addresses, what they are called.

use std::cell::OnceCell;

use qperf_binary::{DwarfFaults, SourceFrame, demangle, symbolize};
use rustc_hash::{FxHashMap, FxHashSet};

use super::modules::{Instruction, Module, Modules};

#[derive(Default)]
pub struct Found {
    /// Outermost first.
    pub frames: Vec<SourceFrame>,
    pub is_entry: bool,
    /// All the symbols of the outermost function, if it has several.
    pub aliases: Vec<String>,
    /// Whether the files that share the code call its function differently.
    pub is_disputed: bool,
}

impl Found {
    /// Keeps only what another file says too.
    fn agree_with(&mut self, other: Self) {
        let same =
            self.frames.iter().zip(&other.frames).take_while(|(one, other)| one.name == other.name);
        let same = same.count();
        self.is_disputed |= same == 0 && self.frames.len() + other.frames.len() > 0;
        self.frames.truncate(same);
        for (frame, _) in
            self.frames.iter_mut().zip(&other.frames).filter(|(one, other)| **one != **other)
        {
            (frame.file, frame.line) = (None, None);
        }
        self.is_entry &= other.is_entry;
        self.aliases.retain(|alias| other.aliases.contains(alias));
    }
}

/// One for each instruction. What is wrong with a file's DWARF is added to `faults`.
pub fn look_up(
    instructions: impl Iterator<Item = Instruction>,
    modules: &Modules,
    faults: &mut Vec<(String, DwarfFaults)>,
) -> Vec<Found> {
    let (mut wanted, mut all) = (vec![Vec::new(); modules.0.len()], Vec::<Option<Found>>::new());
    for instruction in instructions {
        for (module, address) in modules.in_files(instruction) {
            wanted[module as usize].push((address.0, (all.len(), address.0)));
        }
        all.push(None);
    }
    let mut add = |index: usize, found| match &mut all[index] {
        Some(earlier) => earlier.agree_with(found),
        first => *first = Some(found),
    };
    for (module, mut wanted) in modules.0.iter().zip(wanted).filter(|(_, it)| !it.is_empty()) {
        let Some(binary) = &module.binary else {
            wanted.into_iter().for_each(|(_, (index, _))| add(index, Found::default()));
            continue;
        };
        wanted.sort_unstable();
        let fault = symbolize(binary, wanted, |(index, address), frames, symbol| {
            let is_entry = symbol.is_some_and(|it| it.start == address && !it.is_piece());
            let aliases = symbol.filter(|it| it.names.len() > 1).map(|it| it.names.clone());
            add(
                index,
                Found {
                    frames: frames.into(),
                    is_entry,
                    aliases: aliases.unwrap_or_default(),
                    is_disputed: false,
                },
            );
        });
        faults.extend((fault != DwarfFaults::default()).then(|| (module.name.clone(), fault)));
    }
    all.into_iter().map(Option::unwrap_or_default).collect()
}

/// The functions that several of the files which ran have.
pub struct Namesakes<'a> {
    modules: &'a Modules,
    counts: OnceCell<FxHashMap<String, u32>>,
}

impl<'a> Namesakes<'a> {
    pub fn among(modules: &'a Modules) -> Self {
        Self { modules, counts: OnceCell::new() }
    }

    pub fn has(&self, symbol: &str) -> bool {
        let counts = self.counts.get_or_init(|| {
            let is_file = |module: &&Module| module.has_run && !module.is_shared();
            let mut counts = FxHashMap::default();
            for binary in self.modules.0.iter().filter(is_file).filter_map(|it| it.binary.as_ref())
            {
                let symbols = binary.symbols().symbols;
                let names = symbols.iter().flat_map(|it| &it.names).map(|it| demangle(it));
                for name in FxHashSet::from_iter(names) {
                    *counts.entry(name).or_default() += 1;
                }
            }
            counts
        });
        counts.get(&demangle(symbol)).is_some_and(|&count| count > 1)
    }
}
