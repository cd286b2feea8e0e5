//! Finds the functions that a user names, so that the plugin can watch their entries.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use qperf_binary::{Binary, Function, SymbolTable, demangle};
use qperf_format::address::{Code, LinkedAddress, ModuleId};
use qperf_format::plan::BackJump;

use crate::support::{Error, nearest, printable};

/// Each binary's module id is its index. Symbols are read when first needed, and only once.
pub struct Functions<'a> {
    binaries: &'a [Binary],
    symbols: OnceCell<Vec<SymbolTable>>,
    by_path: OnceCell<BTreeMap<String, BTreeSet<Code>>>,
}

impl<'a> Functions<'a> {
    pub fn of(binaries: &'a [Binary]) -> Self {
        Self { binaries, symbols: OnceCell::new(), by_path: OnceCell::new() }
    }

    /// The entries of the function that `wanted` names: a symbol, a whole path, or the end of one.
    pub fn entries(&self, wanted: &str) -> Result<Vec<Code>, Error> {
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
        let ending = format!("::{wanted}");
        let candidates: Vec<_> =
            by_path.keys().filter(|name| name.ends_with(&ending)).map(String::as_str).collect();
        let list = |names: &[&str]| printable(&names[..names.len().min(5)].join(", ")).into_owned();
        Err(Error::Function(match candidates[..] {
            [name] => return Ok(by_path[name].iter().copied().collect()),
            [] => {
                let near = nearest(wanted, by_path.keys().map(String::as_str));
                let hint = if near.is_empty() {
                    String::new()
                } else {
                    format!("\n  near names: {}", list(&near))
                };
                format!(
                    "no ELF has a function {wanted:?}; if it is always inlined, keep it out of line with \
                 #[inline(never)] or __attribute__((noinline)){hint}"
                )
            }
            _ => format!(
                "{wanted:?} names several functions; give the whole path of one: {}",
                list(&candidates)
            ),
        }))
    }

    /// The jumps from inside the functions with these entries to their own first instructions.
    pub fn back_jumps(&self, entries: &[Code]) -> Vec<BackJump> {
        let mut jumps = Vec::new();
        for &Code { module, address } in entries {
            let index = module.0 as usize;
            let function = Function::at(&self.binaries[index], &self.symbols()[index], address.0);
            let code = |address| Code { module, address: LinkedAddress(address) };
            let found = function.back_jumps();
            jumps.extend(found.map(|it| BackJump { jump: code(it.start), next: code(it.end) }));
        }
        jumps
    }

    fn symbols(&self) -> &[SymbolTable] {
        self.symbols.get_or_init(|| self.binaries.iter().map(Binary::symbols).collect())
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
