//! Finds the functions that a user names: their entries, or all their code.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use qperf_binary::{
    Binary, Exits, Function, SymbolTable, demangle, has_parameters, inlined_copies, stack_switches,
};
use qperf_format::address::{Code, CodeRanges, LinkedAddress, ModuleId};
use qperf_format::argument::Argument;
use qperf_format::code_map::Linkage;
use qperf_format::plan::BackJump;
use qperf_format::settings::IgnoredFunction;

use crate::support::{Error, nearest, printable};

/// Each binary's module id is its index. Symbols are read when first needed, and only once.
pub struct Functions<'a> {
    /// Each with the name that reports give it.
    binaries: Vec<(&'a str, &'a Binary)>,
    symbols: OnceCell<Vec<SymbolTable>>,
    by_path: OnceCell<BTreeMap<String, BTreeSet<Code>>>,
}

/// The name itself, or the only one whose path ends in it. The error has the names that may have
/// been meant.
pub fn find_by_name<'a>(
    wanted: &str,
    names: impl Iterator<Item = &'a str> + Clone,
) -> Result<&'a str, Vec<&'a str>> {
    let ending = format!("::{wanted}");
    let is_meant = |name: &str| name == wanted || name.ends_with(&ending);
    let candidates: Vec<_> =
        names.clone().filter(|&it| is_meant(it) || is_meant(split_off_file(it).0)).collect();
    match (names.clone().find(|&name| name == wanted), &candidates[..]) {
        (Some(name), _) | (None, &[name]) => Ok(name),
        (None, []) => Err(nearest(wanted, names)),
        _ => Err(candidates),
    }
}

/// For a name that picks no one function among those that have a cost.
pub fn no_such_function(wanted: &str, near: &[&str]) -> Error {
    const MOST_OFFERED: usize = 8;
    let cure = match near {
        [] => "hotspots.csv lists those that have".into(),
        _ => format!("choose from {}", near[..near.len().min(MOST_OFFERED)].join(", ")),
    };
    Error::Function(format!("no one function called {wanted:?} has a cost here; {cure}"))
}

impl<'a> Functions<'a> {
    pub fn of(binaries: impl IntoIterator<Item = (&'a str, &'a Binary)>) -> Self {
        let binaries = Vec::from_iter(binaries);
        Self { binaries, symbols: OnceCell::new(), by_path: OnceCell::new() }
    }

    /// The entries of the function that `wanted` names: a symbol, a whole path, or the end of one.
    /// It may be followed by a file's name in brackets.
    pub fn entries(&self, wanted: &str) -> Result<Vec<Code>, Error> {
        let (function, file) = split_off_file(wanted);
        let mut entries = self.entries_anywhere(function)?;
        entries.retain(|entry| self.is_in(entry.module, file));
        if entries.is_empty() { Err(not_in_file(wanted)) } else { Ok(entries) }
    }

    /// The returns of the functions with these entries.
    pub fn returns(&self, entries: &[Code]) -> Vec<Code> {
        let returns = |&entry: &Code| {
            let addresses = Vec::from_iter(self.function(entry).returns());
            addresses.into_iter().map(move |it| Code { address: LinkedAddress(it), ..entry })
        };
        entries.iter().flat_map(returns).collect()
    }

    /// How the calls of the function with this entry end.
    pub fn exits(&self, Code { module, address }: Code) -> Exits {
        let index = module.0 as usize;
        Exits::of(self.binaries[index].1, &self.symbols()[index], address.0)
    }

    /// Where the function with this entry has an argument. On i386, Linux and its modules pass the first
    /// three in `eax`, `edx` and `ecx`.
    pub fn argument(&self, entry: Code, index: u8) -> Argument {
        let binary = self.binaries[entry.module.0 as usize].1;
        let has_linux = || self.binaries.iter().any(|(_, it)| it.is_linux_kernel());
        let is_linux =
            || binary.is_linux_kernel() || binary.linkage() == Linkage::Unlinked && has_linux();
        let registers: &[_] =
            if binary.arch().arguments.is_empty() && is_linux() { &[0, 2, 1] } else { &[] };
        registers
            .get(usize::from(index))
            .map_or_else(|| Argument::Usual(index - registers.len() as u8), |&it| Argument::In(it))
    }

    /// As its DWARF says, or else as its instructions suggest.
    pub fn takes_argument(&self, entry: Code) -> bool {
        let binary = self.binaries[entry.module.0 as usize].1;
        has_parameters(binary, entry.address.0)
            .unwrap_or_else(|| self.function(entry).may_use_argument(binary.arch()))
    }

    /// The entries of a module's functions that swap stacks.
    pub fn switches(&self, module: ModuleId) -> Vec<Code> {
        let index = module.0 as usize;
        let entries = stack_switches(self.binaries[index].1, &self.symbols()[index]);
        entries
            .into_iter()
            .map(|address| Code { module, address: LinkedAddress(address) })
            .collect()
    }

    /// The entries of a module's functions that have this name, in any Rust module. There may be none.
    pub fn called(&self, name: &str, module: ModuleId) -> Vec<Code> {
        let is_meant = |symbol: &str| {
            symbol == name || symbol.contains(name) && is_end_of(&demangle(symbol), name)
        };
        self.names()
            .filter(|&(symbol, entry)| entry.module == module && is_meant(symbol))
            .map(|it| it.1)
            .collect()
    }

    fn is_in(&self, module: ModuleId, file: Option<&str>) -> bool {
        file.is_none_or(|file| self.binaries[module.0 as usize].0 == file)
    }

    fn function(&self, Code { module, address }: Code) -> Function {
        let index = module.0 as usize;
        Function::at(self.binaries[index].1, &self.symbols()[index], address.0)
    }

    fn entries_anywhere(&self, wanted: &str) -> Result<Vec<Code>, Error> {
        let by_path = self.by_path.get_or_init(|| {
            let mut by_path = BTreeMap::<_, BTreeSet<_>>::new();
            for (name, entry) in self.names() {
                by_path.entry(demangle(name)).or_default().insert(entry);
            }
            by_path
        });
        let mut entries = by_path.get(wanted).cloned().unwrap_or_default();
        entries.extend(self.names().filter(|&(name, _)| name == wanted).map(|(_, entry)| entry));
        if !entries.is_empty() {
            return Ok(Vec::from_iter(entries));
        }
        let cure = "if it is always inlined, keep it out of line with #[inline(never)] or \
                    __attribute__((noinline))";
        let path = path_ending_in(wanted, by_path.keys().map(String::as_str), cure)?;
        Ok(by_path[path].iter().copied().collect())
    }

    /// All the code of each function that is named as for `entries`, wherever it was inlined too.
    pub fn ignored(&self, wanted: &[String]) -> Result<Vec<IgnoredFunction>, Error> {
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let pieces = self.pieces(|name| {
            let path = demangle(name);
            let mut functions = wanted.iter().map(|wanted| split_off_file(wanted).0);
            functions.any(|wanted| wanted == name || wanted == path || is_end_of(&path, wanted))
        });
        let code_of = |wanted: &str, file: Option<&str>| {
            let named = pieces.iter().filter(|piece| piece.name == wanted || piece.path == wanted);
            let code = named.flat_map(|piece| piece.code.iter().cloned());
            Vec::from_iter(code.filter(|range| self.is_in(range.start.module, file)))
        };
        let paths: BTreeSet<_> = pieces.iter().map(|piece| piece.path.as_str()).collect();
        let function = |whole: &String| {
            let (name, file) = split_off_file(whole);
            let cure = "if it is always inlined, build with debug information";
            let code = match pieces.iter().any(|it| it.name == name || it.path == name) {
                true => code_of(name, file),
                false => code_of(path_ending_in(name, paths.iter().copied(), cure)?, file),
            };
            if code.is_empty() && file.is_some() {
                return Err(not_in_file(whole));
            }
            Ok(IgnoredFunction { name: whole.clone(), code: CodeRanges::new(code) })
        };
        wanted.iter().map(function).collect()
    }

    /// The jumps from inside the functions with these entries to their own first instructions.
    pub fn back_jumps(&self, entries: &[Code]) -> Vec<BackJump> {
        let mut jumps = Vec::new();
        for &entry in entries {
            let function = self.function(entry);
            let code = |address| Code { address: LinkedAddress(address), ..entry };
            let found = function.back_jumps();
            jumps.extend(found.map(|it| BackJump { jump: code(it.start), next: code(it.end) }));
        }
        jumps
    }

    fn symbols(&self) -> &[SymbolTable] {
        self.symbols
            .get_or_init(|| self.binaries.iter().map(|(_, binary)| binary.symbols()).collect())
    }

    /// Every symbol and every inlined function. Of the latter, only the wanted have their code.
    fn pieces(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Piece> {
        let mut pieces = Vec::new();
        for (((_, binary), table), id) in self.binaries.iter().zip(self.symbols()).zip(0..) {
            let code = |address| Code { module: ModuleId(id), address: LinkedAddress(address) };
            let symbols = table.symbols.iter().flat_map(|symbol| {
                let body = symbol.start..symbol.end;
                symbol.names.iter().map(move |name| (name.clone(), vec![body.clone()]))
            });
            for (name, ranges) in symbols.chain(inlined_copies(binary, &is_wanted)) {
                let code = ranges.into_iter().map(|it| code(it.start)..code(it.end)).collect();
                pieces.push(Piece { path: demangle(&name), name, code });
            }
        }
        pieces
    }

    /// Every symbol's names with its start, except for the pieces that a compiler splits off.
    fn names(&self) -> impl Iterator<Item = (&str, Code)> {
        let is_whole = |name: &&String| !name.contains(".cold") && !name.contains(".part.");
        self.symbols().iter().zip((0..).map(ModuleId)).flat_map(move |(table, module)| {
            table.symbols.iter().flat_map(move |symbol| {
                let entry = Code { module, address: LinkedAddress(symbol.start) };
                symbol.names.iter().filter(is_whole).map(move |name| (name.as_str(), entry))
            })
        })
    }
}

/// Some of a function's code.
struct Piece {
    /// As the linker has it.
    name: String,
    /// The function's demangled name, which all its pieces share.
    path: String,
    code: Vec<Range<Code>>,
}

/// Splits `main [ls]`, as reports show a function that several files have.
pub fn split_off_file(wanted: &str) -> (&str, Option<&str>) {
    let parts = wanted.strip_suffix(']').and_then(|rest| rest.rsplit_once(" ["));
    parts.map_or((wanted, None), |(function, file)| (function, Some(file)))
}

fn not_in_file(wanted: &str) -> Error {
    Error::Function(format!(
        "{wanted:?} names a file that has no such function; write the file as --group-by module shows it"
    ))
}

fn is_end_of(path: &str, wanted: &str) -> bool {
    path.strip_suffix(wanted).is_some_and(|start| start.ends_with("::"))
}

/// The only one of the distinct `paths` that ends in `wanted`. `cure` is for when there is none.
fn path_ending_in<'a>(
    wanted: &str,
    paths: impl Iterator<Item = &'a str> + Clone,
    cure: &str,
) -> Result<&'a str, Error> {
    let candidates: Vec<_> = paths.clone().filter(|path| is_end_of(path, wanted)).collect();
    let list = |names: &[&str]| printable(&names[..names.len().min(5)].join(", ")).into_owned();
    Err(Error::Function(match candidates[..] {
        [path] => return Ok(path),
        [] => match nearest(wanted, paths)[..] {
            [] => format!("no ELF has a function {wanted:?}; {cure}"),
            ref near => {
                format!("no ELF has a function {wanted:?}; {cure}\n  near names: {}", list(near))
            }
        },
        _ => format!(
            "{wanted:?} names several functions; give the whole path of one: {}",
            list(&candidates)
        ),
    }))
}
