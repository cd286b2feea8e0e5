//! Decodes compiler helpers: outlined fragments, and routines that save or restore registers, which
//! a compiler shares between functions. A helper runs straight through, as a part of its caller.

use std::ops::Range;

use super::decoders::Decoders;
use super::effect::Flow;
use super::listing::Listing;
use crate::files::{Binary, Symbol, SymbolTable};

/// No helper has more instructions than this.
const LONGEST_PATH: usize = 512;

pub struct Helpers<'a> {
    binary: &'a Binary,
    decoders: Decoders<'a>,
    symbols: &'a SymbolTable,
    pub(crate) listing: Listing,
}

impl<'a> Helpers<'a> {
    pub fn of(binary: &'a Binary, symbols: &'a SymbolTable) -> Self {
        let (decoders, mut listing) = (Decoders::of(binary, symbols), Listing::default());
        for (index, symbol) in symbols.symbols.iter().enumerate().filter(|(_, it)| it.is_helper()) {
            // Helpers that fall into each other may overlap, so each is cut at the next symbol.
            let end = symbols.symbols.get(index + 1).map_or(u64::MAX, |next| next.start);
            let code = binary.code(symbol.start..symbol.end.min(end));
            listing.decode(decoders, symbol.start, code.unwrap_or_default());
        }
        Self { binary, decoders, symbols, listing }
    }

    pub fn is_empty(&self) -> bool {
        self.listing.instructions.is_empty()
    }

    /// Whether an instruction of a helper starts at this address.
    pub(crate) fn contains(&self, address: u64) -> bool {
        self.listing.index_of(address).is_some()
    }

    pub(crate) fn is_for_switch(&self, address: u64) -> bool {
        self.contains(address) && self.symbols.at(address).is_some_and(Symbol::is_switch_helper)
    }

    /// If the instruction at `site` calls or jumps from a function into a helper, returns whether
    /// it is a call, and the addresses of each helper instruction that then runs.
    pub fn run_from(&self, site: u64) -> Option<(bool, Vec<Range<u64>>)> {
        if self.contains(site) {
            return None;
        }
        let (_, flow) = self.decoders.flow_at(self.binary.code_from(site)?, site)?;
        let (Flow::Call(Some(target)) | Flow::Jump(target)) = flow else { return None };
        let (mut path, mut next) = (Vec::from_iter(self.path(target)), 0);
        while next < path.len() && path.len() < LONGEST_PATH {
            if let Flow::Call(Some(inner)) = self.listing.instructions[path[next]].flow {
                path.extend(self.path(inner));
            }
            next += 1;
        }
        let instructions = path.iter().map(|&index| &self.listing.instructions[index]);
        let ranges = Vec::from_iter(instructions.map(|it| it.address..it.end));
        (!ranges.is_empty()).then_some((matches!(flow, Flow::Call(_)), ranges))
    }

    /// The flow of each instruction on the [`Self::path`] from `start`.
    pub(crate) fn flows(&self, start: u64) -> impl Iterator<Item = Flow> {
        self.path(start).map(|index| self.listing.instructions[index].flow)
    }

    /// The indexes of the instructions that run from `start` until control leaves the helpers.
    pub(crate) fn path(&self, start: u64) -> impl Iterator<Item = usize> {
        let next = |&index: &usize| self.listing.successors(index, |_| false)[0];
        std::iter::successors(self.listing.index_of(start), next).take(LONGEST_PATH)
    }
}
