//! The code that a compiler shares between functions: outlined fragments, and routines that save or
//! restore registers. It runs straight through, as a part of the function that calls or jumps to it.

use std::ops::Range;

use super::calls::code_from;
use super::effect::Flow;
use super::listing::Listing;
use super::reader::Reader;
use crate::files::{Binary, Symbol, SymbolTable};

/// No helper has more instructions than this.
const LONGEST_PATH: usize = 512;

pub struct Helpers<'a> {
    binary: &'a Binary,
    reader: Reader<'a>,
    symbols: &'a SymbolTable,
    pub(crate) listing: Listing,
}

impl<'a> Helpers<'a> {
    pub fn of(binary: &'a Binary, symbols: &'a SymbolTable) -> Self {
        let (reader, mut listing) = (Reader::of(binary, symbols), Listing::default());
        for (index, symbol) in symbols.symbols.iter().enumerate().filter(|(_, it)| it.is_helper()) {
            // The routines that fall into each other may have sizes that overlap.
            let end = symbols.symbols.get(index + 1).map_or(u64::MAX, |next| next.start);
            let code = binary.code(symbol.start..symbol.end.min(end));
            listing.decode(reader, symbol.start, code.unwrap_or_default());
        }
        Self { binary, reader, symbols, listing }
    }

    pub fn is_empty(&self) -> bool {
        self.listing.instructions.is_empty()
    }

    /// Whether one of their instructions starts here.
    pub fn holds(&self, address: u64) -> bool {
        self.listing.index_of(address).is_some()
    }

    pub(crate) fn is_for_switch(&self, address: u64) -> bool {
        self.holds(address) && self.symbols.at(address).is_some_and(Symbol::is_switch_helper)
    }

    /// If the instruction at `site` is in a function and leads to a helper, whether it is a call, and
    /// the addresses of each instruction that then runs in helpers.
    pub fn run_from(&self, site: u64) -> Option<(bool, Vec<Range<u64>>)> {
        let code = code_from(self.binary, site).filter(|_| !self.holds(site))?;
        let (_, flow) = self.reader.decoder_at(site)(code, site, &mut Vec::new())?;
        let (Flow::Call(Some(target)) | Flow::Jump(target)) = flow else { return None };
        let mut path = Vec::from_iter(self.path(target));
        let mut next = 0;
        while let Some(&index) = path.get(next).filter(|_| path.len() < LONGEST_PATH) {
            if let Flow::Call(Some(inner)) = self.listing.instructions[index].flow {
                path.extend(self.path(inner));
            }
            next += 1;
        }
        let instructions = path.iter().map(|&index| &self.listing.instructions[index]);
        let ranges = Vec::from_iter(instructions.map(|it| it.address..it.end));
        (!ranges.is_empty()).then_some((matches!(flow, Flow::Call(_)), ranges))
    }

    /// The indexes of the instructions that run from this address, until control leaves the helpers.
    pub(crate) fn path(&self, start: u64) -> impl Iterator<Item = usize> {
        let next = |&index: &usize| self.listing.successors(index, |_| false).inside[0];
        std::iter::successors(self.listing.index_of(start), next).take(LONGEST_PATH)
    }
}
