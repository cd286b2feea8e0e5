//! What the plugin asks the harness about things that it finds in the guest. The vCPU that asks waits
//! for the answer.

use std::ffi::CStr;
use std::ops::RangeInclusive;

use crate::plan::ModuleFile;
use crate::wire::{wire_enum, wire_struct};

/// A vCPU's thread has this name while it waits inside the plugin, as for an answer. The harness
/// can then tell it from the thread of a halted vCPU, which also sleeps.
pub const WAITING_THREAD: &CStr = c"qperf waits";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Question {
    /// Which files have code in a page with these bytes, apart from the files that the plugin has?
    Files(Vec<u8>),
    /// Which physical address does this virtual one have, on the vCPU with these general registers?
    Physical { address: u64, registers: Vec<u64> },
    /// Which physical addresses are memory, and not MMIO?
    Memory,
    /// Where in QEMU's process is the guest's main memory?
    Ram,
    /// Where in QEMU's process is the byte at this physical address?
    HostAddress(u64),
    /// What are the bytes at this virtual address, on the vCPU with these general registers?
    Bytes { address: u64, length: u64, registers: Vec<u64> },
    /// Which registers does QEMU's monitor show for each vCPU?
    Registers,
    /// Does one thread run several vCPUs?
    SharesThread,
    /// The run's reports should have this warning.
    Warn(String),
}

/// A range of guest-physical addresses, and the address at which QEMU's process has its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RamBlock {
    pub start: u64,
    pub length: u64,
    pub host_address: u64,
}

/// Each variant answers the [`Question`] of the same name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Files(Vec<ModuleFile>),
    /// The value is `None` if the address is not mapped.
    Physical(Option<u64>),
    /// The list is empty if QEMU could not be asked.
    Memory(Vec<RangeInclusive<u64>>),
    Ram(Vec<RamBlock>),
    HostAddress(Option<u64>),
    /// There are fewer bytes than were asked for if some cannot be read.
    Bytes(Vec<u8>),
    /// Each register has its name in lower case, without zeros before a number in it.
    Registers(Vec<Vec<(String, u64)>>),
    SharesThread(bool),
    Warn,
}

wire_enum! { Question {
    Files(page), Physical { address, registers }, Memory, Ram, HostAddress(address),
    Bytes { address, length, registers }, Registers, SharesThread, Warn(text)
} }
wire_struct! { RamBlock { start, length, host_address } }
wire_enum! { Answer {
    Files(files), Physical(address), Memory(ranges), Ram(blocks), HostAddress(address), Bytes(bytes),
    Registers(listings), SharesThread(is_shared), Warn
} }
