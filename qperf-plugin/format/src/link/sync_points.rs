//! The messages of sync points, which make a run deterministic.
//!
//! At a sync point the plugin stops a vCPU in a callback until the harness replies. The guest's clock
//! stands still meanwhile, so whatever the harness does takes effect at the same instruction in every
//! run.
//!
//! *Progress* is the clock by which the harness types: the instructions that have run, plus
//! [`HALT_PROGRESS`] for each halt.

use std::ops::RangeInclusive;

use crate::wire::wire_enum;

/// How many instructions run between two checks of whether a [`SyncPoint::Poll`] is due.
pub const POLL_PERIOD: u64 = 20_000;
/// The progress that one halt instruction stands for, since an idle guest runs few other instructions.
pub const HALT_PROGRESS: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bus {
    Memory,
    Ports,
}

/// Why the plugin has stopped a vCPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SyncPoint {
    /// The harness may read the console and type. `halts` counts those since the guest started. The
    /// reply is `PollAgain`.
    Poll { progress: u64, halts: u64, is_halt: bool },
    /// The guest has stored to a device address for the first time. The reply is `Device`.
    NewDevice { bus: Bus, address: u64 },
    /// The guest has started something that QEMU finishes in the background. The reply comes once
    /// QEMU has finished it.
    Request(DeviceRequest),
    /// The running vCPU has these general registers. The reply is `Vcpu`, with its number.
    Identify(Vec<u64>),
    /// A vCPU has halted, so QEMU may have skipped the guest's clock ahead. The reply is `Clock`.
    ReadClock,
    /// The guest is about to make a semihosting call whose result differs from run to run.
    HostInput,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceRequest {
    /// A disk, or another device with a queue, was given work.
    Work,
    /// The machine may have been told to power off or to reset.
    Power,
}

/// How the harness lets the vCPU go on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SyncReply {
    Continue,
    /// Poll again when the guest has printed something or reached a hook or a marked function. If a
    /// progress is given, also poll once it is reached, at every halt, and at the first check after
    /// a halt.
    PollAgain(Option<u64>),
    /// A store to any of these addresses makes `request`. With `None`, it needs no sync point.
    Device {
        addresses: RangeInclusive<u64>,
        request: Option<DeviceRequest>,
    },
    Vcpu(Option<u32>),
    /// The guest's clock, in microseconds since the guest started.
    Clock(Option<u64>),
    /// The recording ends here, and there are no more sync points.
    End,
}

wire_enum! { Bus { Memory, Ports } }
wire_enum! { DeviceRequest { Work, Power } }
wire_enum! { SyncPoint {
    Poll { progress, halts, is_halt }, NewDevice { bus, address }, Request(request),
    Identify(registers), ReadClock, HostInput
} }
wire_enum! { SyncReply {
    Continue, PollAgain(progress), Device { addresses, request }, Vcpu(number), Clock(micros), End
} }
