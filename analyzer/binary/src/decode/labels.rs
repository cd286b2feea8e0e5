//! Tells the labels inside a function from functions, in assembly that gives its symbols no size.

use rustc_hash::FxHashSet;

use super::decoders::Decoders;
use super::effect::Flow;
use super::listing::Listing;
use crate::files::{Binary, Symbol, SymbolTable};

impl Binary {
    /// The code's symbols. A local label is part of the function before it if that function runs or
    /// jumps into the label, and does not call it.
    pub fn symbols(&self) -> SymbolTable {
        let mut table = self.listed_symbols();
        let is_run = |one: &Symbol, next: &Symbol| {
            !one.has_size && one.end == next.start && next.is_local_label
        };
        let runs = table.symbols.chunk_by(is_run).filter(|run| run.len() > 1);
        let inner = FxHashSet::from_iter(runs.flat_map(|run| inner_labels(self, &table, run)));
        for symbol in table.symbols.split_off(0) {
            match table.symbols.last_mut().filter(|_| inner.contains(&symbol.start)) {
                Some(function) => {
                    function.end = symbol.end;
                    table.labels.push(symbol);
                }
                None => table.symbols.push(symbol),
            }
        }
        table
    }
}

/// The starts of those symbols of `run` that belong to the symbol before them.
fn inner_labels(binary: &Binary, table: &SymbolTable, run: &[Symbol]) -> Vec<u64> {
    let addresses = run[0].start..run[run.len() - 1].end;
    let code = binary.code(addresses.clone()).unwrap_or_default();
    let listing = Listing::of(Decoders::of(binary, table), addresses.start, code);
    let is_called = |label: &Symbol| {
        listing.instructions.iter().any(|it| it.flow == Flow::Call(Some(label.start)))
    };
    let (mut inner, mut reached) = (Vec::new(), FxHashSet::default());
    for symbol in run {
        let Some(first) = listing.index_of(symbol.start) else { continue };
        // A jump to the very next instruction shows that other functions jump there too.
        let is_shared = listing.instructions[..first]
            .last()
            .is_some_and(|it| it.flow == Flow::Jump(symbol.start));
        if reached.contains(&first) && !is_called(symbol) && !is_shared {
            inner.push(symbol.start);
            continue;
        }
        reached.clear();
        let mut pending = vec![first];
        while let Some(index) = pending.pop() {
            if reached.insert(index) {
                pending.extend(listing.successors(index, |_| false).into_iter().flatten());
            }
        }
    }
    inner
}
