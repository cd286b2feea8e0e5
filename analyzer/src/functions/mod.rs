//! Finds the functions that flags such as `--trace` and `--ignore` name in the guest's executables.
//! A function's *entry* is the address of its first instruction.

mod globs;
mod names;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use qperf_binary::{
    Binary, Exits, Function, ParameterKind, SymbolTable, demangle, has_parameters, inlined_copies,
    may_use_argument, parameter,
};
use qperf_format::address::{Code, CodeRanges, LinkedAddress, ModuleId};
use qperf_format::argument::Argument;
use qperf_format::code_map::Linkage;
use qperf_format::plan::{BackJump, BenchFunction};
use qperf_format::settings::IgnoredFunction;

use crate::support::{Error, nearest, printable};
use globs::function_glob;
pub use globs::glob;
pub use names::{find_by_name, no_such_function, path_ends_in, split_off_file};
use names::{not_in_file, only_path_ending_in};

/// Searches some executables, each of which has its index as its [`ModuleId`]. Symbols are read lazily.
pub struct Functions<'a> {
    /// Each binary with the name that reports give it.
    binaries: Vec<(&'a str, &'a Binary)>,
    symbols: OnceCell<Vec<SymbolTable>>,
    /// The entries of the functions with each demangled name.
    by_path: OnceCell<BTreeMap<String, BTreeSet<Code>>>,
}

impl<'a> Functions<'a> {
    pub fn of(binaries: impl IntoIterator<Item = (&'a str, &'a Binary)>) -> Self {
        let binaries = Vec::from_iter(binaries);
        Self { binaries, symbols: OnceCell::new(), by_path: OnceCell::new() }
    }

    /// The entries of the function that `wanted` names: a symbol, a whole path, or the end of a
    /// path. A file's name may follow in brackets, as in `main [ls]`.
    pub fn entries(&self, wanted: &str) -> Result<Vec<Code>, Error> {
        let (function, file) = split_off_file(wanted);
        let mut entries = self.entries_anywhere(function)?;
        entries.retain(|entry| self.is_in(entry.module, file));
        if entries.is_empty() { Err(not_in_file(wanted)) } else { Ok(entries) }
    }

    /// The functions that the globs of `--bench` match. Each glob must match one, and none may be inlined.
    pub fn benchmarks(&self, globs: &[String]) -> Result<Vec<BenchFunction>, Error> {
        const CURE: &str = "keep it out of line with #[inline(never)] or __attribute__((noinline))";
        let mut found = BTreeMap::new();
        for glob in globs {
            let (pattern, file) = split_off_file(glob);
            let (pattern, by_path) = (function_glob(pattern), self.by_path());
            let matching = by_path.iter().filter(|(path, _)| pattern.is_match(path));
            let entries =
                matching.flat_map(|(path, entries)| entries.iter().map(move |&it| (it, path)));
            let entries =
                Vec::from_iter(entries.filter(|(entry, _)| self.is_in(entry.module, file)));
            let is_wanted = |name: &str| pattern.is_match(&demangle(name));
            for module in BTreeSet::from_iter(entries.iter().map(|it| it.0.module)) {
                let copies = inlined_copies(self.file(module).0, is_wanted).into_iter();
                // GCC inlines the start of a function into a shell of the same name, which is no lost call.
                let is_elsewhere = |name: &str, copy: &Range<u64>| {
                    let host = self.file(module).1.at(copy.start);
                    host.is_some_and(|it| {
                        it.names.iter().all(|host| demangle(host) != demangle(name))
                    })
                };
                let inlined =
                    copies.filter(|(name, copies)| copies.iter().any(|it| is_elsewhere(name, it)));
                if let Some(name) = inlined.map(|(name, _)| demangle(&name)).min() {
                    return Err(Error::Function(format!(
                        "--bench {glob} matches {name:?}, which is inlined, so its calls cannot be seen; {CURE}"
                    )));
                }
            }
            if entries.is_empty() {
                let near =
                    nearest(&glob.replace(['*', '?'], ""), by_path.keys().map(String::as_str));
                let near = if near.is_empty() {
                    String::new()
                } else {
                    format!("\n  near names: {}", printable(&near.join(", ")))
                };
                return Err(Error::Function(format!(
                    "--bench {glob} matches no function of any ELF; name its file with --elf, or if it is always inlined, {CURE}{near}"
                )));
            }
            for (entry, path) in entries {
                // A linker may fold functions with the same code into one, and then a call has no one name.
                if let Some(other) = found.insert(entry, path).filter(|&other| other != path) {
                    return Err(Error::Function(format!(
                        "--bench matches both {other:?} and {path:?}, which are one piece of code; match only one, or build without merging equal functions"
                    )));
                }
            }
        }
        let function = |(entry, path): (Code, &String)| {
            let pops = self.exits(entry).returns.first().map(|it| it.pops);
            BenchFunction { name: path.clone(), entry, pops }
        };
        Ok(found.into_iter().map(function).collect())
    }

    /// The path and the entry of each function in one executable whose path `is_wanted`.
    pub fn with_paths(
        &self,
        module: ModuleId,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Vec<(String, Code)> {
        let unaltered = self.names_in(module).filter(|(symbol, _)| !is_altered(symbol));
        unaltered
            .map(|(symbol, entry)| (demangle(symbol), entry))
            .filter(|it| is_wanted(&it.0))
            .collect()
    }

    /// The paths of the wanted functions that were inlined into an unwanted one, or copied with other arguments.
    pub fn with_hidden_calls(
        &self,
        module: ModuleId,
        is_wanted: impl Fn(&str) -> bool,
    ) -> BTreeSet<String> {
        let ((binary, symbols), is_wanted) =
            (self.file(module), |symbol: &str| is_wanted(&demangle(symbol)));
        let is_elsewhere = |start| {
            symbols.at(start).is_some_and(|host| !host.names.iter().any(|it| is_wanted(it)))
        };
        let copies = inlined_copies(binary, is_wanted).into_iter();
        let inlined = copies.filter(|(_, copies)| copies.iter().any(|it| is_elsewhere(it.start)));
        let altered =
            self.names_in(module).filter(|(symbol, _)| is_altered(symbol) && is_wanted(symbol));
        inlined
            .map(|(name, _)| demangle(&name))
            .chain(altered.map(|(symbol, _)| demangle(symbol)))
            .collect()
    }

    /// The return instructions of the functions with these entries.
    pub fn returns(&self, entries: &[Code]) -> Vec<Code> {
        let mut returns = Vec::new();
        for &entry in entries {
            returns.extend(self.function(entry).returns().map(|it| code_at(entry.module, it)));
        }
        returns
    }

    /// How the calls of the function with this entry end.
    pub fn exits(&self, entry: Code) -> Exits {
        let (binary, symbols) = self.file(entry.module);
        Exits::of(binary, symbols, entry.address.0)
    }

    /// Where the function with this entry receives an argument. On i386, Linux and its kernel modules
    /// pass the first three in `eax`, `edx` and `ecx`.
    pub fn argument(&self, entry: Code, index: u8) -> Argument {
        let binary = self.binaries[entry.module.0 as usize].1;
        let has_linux = || self.binaries.iter().any(|(_, it)| it.is_linux_kernel());
        let is_linux =
            || binary.is_linux_kernel() || binary.linkage() == Linkage::Unlinked && has_linux();
        if !binary.arch().arguments.is_empty() || !is_linux() {
            return Argument::Usual(index);
        }
        let register = [0, 2, 1].get(usize::from(index));
        register.map_or_else(|| Argument::Usual(index - 3), |&it| Argument::In(it))
    }

    /// Like `argument`, for a function whose arguments a compiler may have dropped or moved. Gives `None`
    /// if it has, and DWARF does not say where this one has gone.
    pub fn checked_argument(&self, entry: Code, index: u8) -> Option<Argument> {
        let binary = self.binaries[entry.module.0 as usize].1;
        let usual = self.argument(entry, index);
        if binary.is_linux_kernel() {
            Some(usual)
        } else if parameter(binary, entry.address.0, index.into(), None).has_other_convention {
            self.described_argument(entry, index, None)
        } else if binary.arch().arguments.is_empty() {
            // On i386 a compiler may pass the arguments of a static function in registers, and not say so.
            self.described_argument(entry, index, None).or(Some(usual))
        } else {
            Some(usual)
        }
    }

    pub fn parameter_kind(&self, entry: Code, index: u8) -> ParameterKind {
        parameter(self.binaries[entry.module.0 as usize].1, entry.address.0, index.into(), None)
            .kind
    }

    /// The register in which DWARF says that an argument arrives, or one `field` of it.
    pub fn described_argument(
        &self,
        entry: Code,
        index: u8,
        field: Option<&str>,
    ) -> Option<Argument> {
        const OF_I386: &[u8] = &[0, 1, 2];
        let binary = self.binaries[entry.module.0 as usize].1;
        let registers =
            Some(binary.arch().arguments).filter(|it| !it.is_empty()).unwrap_or(OF_I386);
        parameter(binary, entry.address.0, index.into(), field)
            .register
            .filter(|it| registers.contains(it))
            .map(Argument::In)
    }

    /// Whether the function takes an argument, as its DWARF says or else as its instructions suggest.
    pub fn takes_argument(&self, entry: Code) -> bool {
        let (binary, symbols) = self.file(entry.module);
        has_parameters(binary, entry.address.0)
            .unwrap_or_else(|| may_use_argument(binary, symbols, entry.address.0))
    }

    /// The entries of the functions in one executable whose path ends in `name`. There may be none.
    pub fn named(&self, name: &str, module: ModuleId) -> Vec<Code> {
        let last_part = name.rsplit("::").next().unwrap_or(name);
        // Demangling is slow, so it is done only for the symbols that contain the name.
        let named = self.names_in(module).filter(|&(symbol, _)| {
            symbol == name || symbol.contains(last_part) && path_ends_in(&demangle(symbol), name)
        });
        named.map(|(_, entry)| entry).collect()
    }

    fn is_in(&self, module: ModuleId, file: Option<&str>) -> bool {
        file.is_none_or(|file| self.binaries[module.0 as usize].0 == file)
    }

    fn function(&self, entry: Code) -> Function {
        let (binary, symbols) = self.file(entry.module);
        Function::at(binary, symbols, entry.address.0)
    }

    fn by_path(&self) -> &BTreeMap<String, BTreeSet<Code>> {
        self.by_path.get_or_init(|| {
            let mut by_path = BTreeMap::<_, BTreeSet<_>>::new();
            for (name, entry) in self.modules().flat_map(|module| self.names_in(module)) {
                by_path.entry(demangle(name)).or_default().insert(entry);
            }
            by_path
        })
    }

    fn entries_anywhere(&self, wanted: &str) -> Result<Vec<Code>, Error> {
        let names = || self.modules().flat_map(|module| self.names_in(module));
        let by_path = self.by_path();
        let mut entries = by_path.get(wanted).cloned().unwrap_or_default();
        entries.extend(names().filter(|&(name, _)| name == wanted).map(|(_, entry)| entry));
        if !entries.is_empty() {
            return Ok(Vec::from_iter(entries));
        }
        let cure = "if it is always inlined, keep it out of line with #[inline(never)] or \
                    __attribute__((noinline))";
        let path = only_path_ending_in(wanted, by_path.keys().map(String::as_str), cure)?;
        Ok(by_path[path].iter().copied().collect())
    }

    /// All the code of each wanted function, including inlined copies. Names are as for `entries`.
    pub fn ignored(&self, wanted: &[String]) -> Result<Vec<IgnoredFunction>, Error> {
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let pieces = self.pieces(|name| {
            let path = demangle(name);
            let mut functions = wanted.iter().map(|wanted| split_off_file(wanted).0);
            functions.any(|wanted| wanted == name || wanted == path || path_ends_in(&path, wanted))
        });
        let paths: BTreeSet<_> = pieces.iter().map(|piece| piece.path.as_str()).collect();
        let function = |whole: &String| {
            let (name, file) = split_off_file(whole);
            let cure = "if it is always inlined, build with debug information";
            let name = match pieces.iter().any(|piece| piece.name == name || piece.path == name) {
                true => name,
                false => only_path_ending_in(name, paths.iter().copied(), cure)?,
            };
            let named = pieces.iter().filter(|piece| piece.name == name || piece.path == name);
            let mut code = Vec::from_iter(named.flat_map(|piece| piece.code.iter().cloned()));
            code.retain(|range| self.is_in(range.start.module, file));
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
            let code = |address| code_at(entry.module, address);
            let found = function.back_jumps();
            jumps.extend(found.map(|it| BackJump { jump: code(it.start), next: code(it.end) }));
        }
        jumps
    }

    fn file(&self, ModuleId(index): ModuleId) -> (&Binary, &SymbolTable) {
        let read = || self.binaries.iter().map(|(_, binary)| binary.symbols()).collect();
        (self.binaries[index as usize].1, &self.symbols.get_or_init(read)[index as usize])
    }

    fn modules(&self) -> impl Iterator<Item = ModuleId> {
        (0..self.binaries.len() as u32).map(ModuleId)
    }

    /// Lists every symbol and inlined function. Inlined code is located only if its name `is_wanted`.
    fn pieces(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Piece> {
        let mut pieces = Vec::new();
        for module in self.modules() {
            let (binary, table) = self.file(module);
            let code = |address| code_at(module, address);
            let symbols = table.symbols.iter().chain(&table.labels).flat_map(|symbol| {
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

    /// Each symbol's names with its start, except for the pieces that a compiler splits off.
    fn names_in(&self, module: ModuleId) -> impl Iterator<Item = (&str, Code)> {
        let is_whole = |name: &&String| !name.contains(".cold") && !name.contains(".part.");
        let table = self.file(module).1;
        table.symbols.iter().chain(&table.labels).flat_map(move |symbol| {
            let entry = code_at(module, symbol.start);
            symbol.names.iter().filter(is_whole).map(move |name| (name.as_str(), entry))
        })
    }
}

/// Whether a symbol is a compiler's copy of a function, which may take other arguments than the function.
fn is_altered(symbol: &str) -> bool {
    [".constprop.", ".isra.", ".specialized."].iter().any(|suffix| symbol.contains(suffix))
}

fn code_at(module: ModuleId, address: u64) -> Code {
    Code { module, address: LinkedAddress(address) }
}

/// One symbol of a function, such as `f` or `f.cold`, or the function's inlined copies.
struct Piece {
    /// The mangled name.
    name: String,
    /// The function's demangled name, which all its pieces share.
    path: String,
    code: Vec<Range<Code>>,
}
