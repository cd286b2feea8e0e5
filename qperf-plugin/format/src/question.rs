//! What the plugin asks the host when the guest shows it something new. The vCPU waits meanwhile.

use std::io::{self, Read, Write};
use std::ops::RangeInclusive;

use crate::bytes::{Decoder, Malformed};
use crate::message;
use crate::plan::ModuleFile;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Question {
    /// Which files have code in a page with these bytes, apart from those that the plugin has?
    Files(Vec<u8>),
    /// Which physical address does this virtual one have, on the vCPU with these general registers?
    Physical { address: u64, registers: Vec<u64> },
    /// Which physical addresses are memory, and not a device's?
    Memory,
    /// Where is the guest's main memory?
    Ram,
}

/// A stretch of guest-physical addresses, and where QEMU's process has its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RamBlock {
    pub start: u64,
    pub length: u64,
    pub host_address: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Files(Vec<ModuleFile>),
    /// `None` if the address is not mapped.
    Physical(Option<u64>),
    /// It is empty if QEMU could not be asked.
    Memory(Vec<RangeInclusive<u64>>),
    Ram(Vec<RamBlock>),
}

impl Question {
    pub fn send(&self, stream: impl Write) -> io::Result<()> {
        message::send(stream, |out| match self {
            Self::Files(page) => {
                out.unsigned(0_u8);
                out.bytes(page);
            }
            Self::Physical { address, registers } => {
                [1, *address].into_iter().for_each(|number| out.unsigned(number));
                out.list(registers, |out, &value| out.unsigned(value));
            }
            Self::Memory => out.unsigned(3_u8),
            Self::Ram => out.unsigned(2_u8),
        })
    }

    pub fn receive(stream: impl Read) -> io::Result<Self> {
        message::receive(stream, |input| match input.unsigned::<u8>()? {
            0 => Ok(Self::Files(input.bytes()?.into())),
            1 => {
                let address = input.unsigned()?;
                Ok(Self::Physical { address, registers: input.list(Decoder::unsigned)? })
            }
            2 => Ok(Self::Ram),
            3 => Ok(Self::Memory),
            _ => Err(Malformed),
        })
    }
}

impl Answer {
    pub fn send(&self, stream: impl Write) -> io::Result<()> {
        message::send(stream, |out| match self {
            Self::Files(files) => {
                out.unsigned(0_u8);
                out.list(files, |out, file| file.encode(out));
            }
            Self::Physical(address) => {
                out.unsigned(1_u8);
                out.list(address.as_slice(), |out, &address| out.unsigned(address));
            }
            Self::Ram(blocks) => {
                out.unsigned(2_u8);
                out.list(blocks, |out, &RamBlock { start, length, host_address }| {
                    [start, length, host_address].into_iter().for_each(|it| out.unsigned(it));
                });
            }
            Self::Memory(ranges) => {
                out.unsigned(3_u8);
                out.list(ranges, |out, range| {
                    [*range.start(), *range.end()].into_iter().for_each(|it| out.unsigned(it));
                });
            }
        })
    }

    pub fn receive(stream: impl Read) -> io::Result<Self> {
        message::receive(stream, |input| match input.unsigned::<u8>()? {
            0 => input.list(ModuleFile::decode).map(Self::Files),
            1 => Ok(Self::Physical(input.list(Decoder::unsigned)?.pop())),
            2 => Ok(Self::Ram(input.list(|input| {
                let (start, length) = (input.unsigned()?, input.unsigned()?);
                Ok(RamBlock { start, length, host_address: input.unsigned()? })
            })?)),
            3 => input.list(|input| Ok(input.unsigned()?..=input.unsigned()?)).map(Self::Memory),
            _ => Err(Malformed),
        })
    }
}
