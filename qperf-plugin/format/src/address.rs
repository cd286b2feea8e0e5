//! Types for addresses of guest code. Each kind of address has its own, because mixing them up
//! gives a wrong name and no error. A module is a file of code in the guest.

use std::ops::Range;

use crate::wire::{Decoder, Encoder, Malformed, Wire, wire_struct, wire_with};

/// A file of code that the guest runs, such as its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModuleId(pub u32);

/// An address inside an instruction, as the vCPU sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunningAddress(pub u64);

/// An address inside an instruction, as its module's symbols and unwind rules have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkedAddress(pub u64);

/// The address just past a call instruction, which may be in the next function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReturnAddress(pub u64);

impl ReturnAddress {
    /// The last byte of the call instruction.
    pub fn call(self) -> RunningAddress {
        RunningAddress(self.0.wrapping_sub(1))
    }
}

/// An instruction of a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Code {
    pub module: ModuleId,
    pub address: LinkedAddress,
}

/// A set of address ranges in any number of modules.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CodeRanges(
    /// The ranges are sorted and disjoint, and each lies in one module.
    Vec<Range<Code>>,
);

impl CodeRanges {
    pub fn new(ranges: impl IntoIterator<Item = Range<Code>>) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        Self(ranges)
    }

    pub fn union<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        Self::new(parts.into_iter().flat_map(|part| part.0.iter().cloned()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, code: Code) -> bool {
        let after = self.0.partition_point(|range| range.start <= code);
        self.0[..after].last().is_some_and(|range| code < range.end)
    }
}

impl Wire for CodeRanges {
    fn put(&self, out: &mut Encoder) {
        let mut previous = 0;
        out.list(&self.0, |out, range| {
            out.unsigned(range.start.module.0);
            out.delta(&mut previous, range.start.address.0);
            out.delta(&mut previous, range.end.address.0);
        });
    }

    fn get(input: &mut Decoder) -> Result<Self, Malformed> {
        let mut previous = 0;
        let ranges = input.list(|input| {
            let module = ModuleId(input.unsigned()?);
            let mut code =
                || Ok(Code { module, address: LinkedAddress(input.delta(&mut previous)?) });
            Ok(code()?..code()?)
        });
        ranges.map(Self::new)
    }
}

/// The instruction that a frame was running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Location {
    /// No module holds the instruction.
    Unknown(RunningAddress),
    Known(Code),
}

impl Location {
    /// `address` is a linked address if there is a module, and otherwise a running address.
    pub fn new(module: Option<ModuleId>, address: u64) -> Self {
        match module {
            Some(module) => Self::Known(Code { module, address: LinkedAddress(address) }),
            None => Self::Unknown(RunningAddress(address)),
        }
    }

    pub fn module(self) -> Option<ModuleId> {
        match self {
            Self::Known(code) => Some(code.module),
            Self::Unknown(_) => None,
        }
    }

    /// The raw address, linked or running, for storing it or finding its offset in a page.
    pub fn bits(self) -> u64 {
        match self {
            Self::Known(code) => code.address.0,
            Self::Unknown(address) => address.0,
        }
    }

    /// The location this many bytes further on, with wrapping.
    pub fn plus(self, distance: u64) -> Self {
        Self::new(self.module(), self.bits().wrapping_add(distance))
    }
}

/// Where a module is loaded: `offset` is its running addresses minus its linked addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Placement {
    pub module: ModuleId,
    pub offset: u64,
}

impl Placement {
    /// The placement under which `code` runs at `running`.
    pub fn of(code: Code, running: RunningAddress) -> Self {
        Self { module: code.module, offset: running.0.wrapping_sub(code.address.0) }
    }

    pub fn linked(self, running: RunningAddress) -> LinkedAddress {
        LinkedAddress(running.0.wrapping_sub(self.offset))
    }

    pub fn running(self, linked: LinkedAddress) -> RunningAddress {
        RunningAddress(linked.0.wrapping_add(self.offset))
    }

    pub fn location(self, running: RunningAddress) -> Location {
        Location::Known(Code { module: self.module, address: self.linked(running) })
    }
}

wire_with!(ModuleId, LinkedAddress: |it, out| out.unsigned(it.0), |input| input.unsigned().map(Self));
wire_struct! { Code { module, address } }
wire_struct! { Placement { module, offset } }
