//! Addresses of code. Each kind has a type of its own, because mixing them up gives a wrong name
//! and no error.

use crate::bytes::{Decoder, Encoder, Malformed};

/// A file of code that the guest runs, such as its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModuleId(pub u32);

/// An address inside an instruction, as the vCPU sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunningAddress(pub u64);

/// An address inside an instruction, as its module's symbols and unwind rules have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkedAddress(pub u64);

/// Where a call comes back to. That is past the call, and may be in the next function.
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

impl Code {
    pub(crate) fn encode(self, out: &mut Encoder) {
        out.unsigned(self.module.0);
        out.unsigned(self.address.0);
    }

    pub(crate) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        Ok(Self { module: ModuleId(input.unsigned()?), address: LinkedAddress(input.unsigned()?) })
    }
}

/// The instruction that a frame was running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Location {
    /// No module holds it.
    Unknown(RunningAddress),
    Known(Code),
}

impl Location {
    /// `address` is a linked one if there is a module, and otherwise a running one.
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

    /// The address without its kind, for storing it or finding its place in a page.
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

/// How far from where it was linked a module's code runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
