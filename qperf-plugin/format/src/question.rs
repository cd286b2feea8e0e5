//! What the plugin asks the host when the guest shows it something new. The vCPU waits meanwhile.

use std::io::{self, Read, Write};

use crate::bytes::Malformed;
use crate::message;
use crate::plan::ModuleFile;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Question {
    /// Which files have code in a page with these bytes, apart from those that the plugin has?
    Files(Vec<u8>),
    /// Does this virtual address lead to memory, and not to a device?
    IsMemory { cpu: u32, address: u64 },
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
    IsMemory(Option<bool>),
    Ram(Option<RamBlock>),
}

impl Question {
    pub fn send(&self, stream: impl Write) -> io::Result<()> {
        message::send(stream, |out| match self {
            Self::Files(page) => {
                out.unsigned(0_u8);
                out.bytes(page);
            }
            &Self::IsMemory { cpu, address } => {
                [1, cpu.into(), address].into_iter().for_each(|number| out.unsigned(number));
            }
            Self::Ram => out.unsigned(2_u8),
        })
    }

    pub fn receive(stream: impl Read) -> io::Result<Self> {
        message::receive(stream, |input| match input.unsigned::<u8>()? {
            0 => Ok(Self::Files(input.bytes()?.into())),
            1 => Ok(Self::IsMemory { cpu: input.unsigned()?, address: input.unsigned()? }),
            2 => Ok(Self::Ram),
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
            Self::IsMemory(is_memory) => {
                out.unsigned(1_u8);
                out.optional(*is_memory);
            }
            Self::Ram(None) => out.unsigned(2_u8),
            &Self::Ram(Some(RamBlock { start, length, host_address })) => {
                [3, start, length, host_address].into_iter().for_each(|it| out.unsigned(it));
            }
        })
    }

    pub fn receive(stream: impl Read) -> io::Result<Self> {
        message::receive(stream, |input| match input.unsigned::<u8>()? {
            0 => input.list(ModuleFile::decode).map(Self::Files),
            1 => Ok(Self::IsMemory(input.optional::<u8>()?.map(|flag| flag != 0))),
            2 => Ok(Self::Ram(None)),
            3 => {
                let (start, length) = (input.unsigned()?, input.unsigned()?);
                Ok(Self::Ram(Some(RamBlock { start, length, host_address: input.unsigned()? })))
            }
            _ => Err(Malformed),
        })
    }
}
