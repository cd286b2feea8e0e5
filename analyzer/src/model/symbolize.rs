//! Looks up the functions and source lines of addresses, with one pass over each file's debug
//! information.

use itertools::Itertools;
use qperf_binary::{DwarfDefects, SourceFrame, demangle, symbolize};
use rustc_hash::FxHashSet;

use super::modules::{Instruction, Modules};

#[derive(Default)]
pub struct Lookup {
    /// The function that contains the address, and then each function that is inlined there.
    pub frames: Vec<SourceFrame>,
    pub is_entry: bool,
    /// All the symbols of the outermost function, if it has several.
    pub aliases: Vec<String>,
    /// Whether several files have this code, and disagree about the function's name.
    pub is_disputed: bool,
}

impl Lookup {
    /// Intersects this result with `other`, which is from another file that has the same code.
    fn agree_with(&mut self, other: Self) {
        let pairs = self.frames.iter().zip(&other.frames);
        let same = pairs.take_while(|(one, other)| one.name == other.name).count();
        self.is_disputed |= same == 0 && self.frames.len() + other.frames.len() > 0;
        self.frames.truncate(same);
        for (frame, _) in self.frames.iter_mut().zip(&other.frames).filter(|(a, b)| **a != **b) {
            (frame.file, frame.line) = (None, None);
        }
        self.is_entry &= other.is_entry;
        self.aliases.retain(|alias| other.aliases.contains(alias));
    }
}

/// Returns an answer for each instruction. Defects in a file's DWARF are added to `defects`.
pub fn look_up(
    instructions: impl Iterator<Item = Instruction>,
    modules: &Modules,
    defects: &mut Vec<(String, DwarfDefects)>,
) -> Vec<Lookup> {
    let (mut wanted, mut all) = (vec![Vec::new(); modules.0.len()], Vec::<Option<Lookup>>::new());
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
            wanted.into_iter().for_each(|(_, (index, _))| add(index, Lookup::default()));
            continue;
        };
        wanted.sort_unstable();
        let found = symbolize(binary, wanted, |(index, address), frames, symbol| {
            let is_entry = symbol.is_some_and(|it| it.start == address && !it.is_piece());
            let aliases = symbol.filter(|it| it.names.len() > 1).map(|it| it.names.clone());
            let aliases = aliases.unwrap_or_default();
            add(index, Lookup { frames: frames.into(), is_entry, aliases, is_disputed: false });
        });
        defects.extend((found != DwarfDefects::default()).then(|| (module.name.clone(), found)));
    }
    all.into_iter().map(Option::unwrap_or_default).collect()
}

/// The demangled names, such as `main`, that occur in more than one of the files that ran.
pub fn duplicate_names(modules: &Modules) -> FxHashSet<String> {
    let files = modules.0.iter().filter(|module| module.has_run && !module.is_shared());
    let names = files.filter_map(|module| module.binary.as_ref()).flat_map(|binary| {
        let names = binary.symbols().symbols.into_iter().flat_map(|symbol| symbol.names);
        FxHashSet::from_iter(names.map(|name| demangle(&name)))
    });
    names.duplicates().collect()
}
