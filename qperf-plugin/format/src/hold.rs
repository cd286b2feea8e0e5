//! What the plugin and the host say to each other during a hold: the plugin keeps a vCPU in a
//! callback, so that the guest's time stands still while the host does its part.

use std::ffi::CStr;
use std::io::{self, Read, Write};
use std::ops::RangeInclusive;

use crate::bytes::Decoder;
use crate::message;

/// The instructions between two looks at the console.
pub const LOOK_PERIOD: u64 = 20_000;
/// The progress that a halt instruction stands for, since an idle guest runs few others.
pub const HALT_PROGRESS: u64 = 1_000_000;
/// The name of a vCPU's thread while it waits inside the plugin for anything but a hold's end. By
/// that the host tells it from the thread of a halted vCPU, which sleeps too.
pub const WAITING_THREAD: &CStr = c"qperf waits";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bus {
    Memory,
    Ports,
}

/// Why the plugin holds a vCPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Progress is the instructions that have run, plus `HALT_PROGRESS` for each halt.
    Look { progress: u64, is_halt: bool },
    /// The guest has written to a device at which it was not seen before.
    Survey { bus: Bus, address: u64 },
    /// The guest has done something that QEMU finishes in the background.
    Request(Request),
    /// The running vCPU has these general registers, and the plugin wants its number.
    Identify(Vec<u64>),
    /// A vCPU has halted, so QEMU may have skipped the guest's clock ahead.
    ReadClock,
    /// The guest is about to make a semihosting call whose result differs from run to run.
    HostInput,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// A disk, or another device with a queue, was given work.
    Work,
    /// The machine may have been told to power off or to reset.
    Power,
}

/// How the host ends a hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Go,
    /// A look is to be a hold if the console or the marks have moved. With a number, so is one at
    /// which progress has reached that, one at a halt, and the first after a halt.
    Until(Option<u64>),
    /// What a store to any of these addresses is.
    Device {
        addresses: RangeInclusive<u64>,
        request: Option<Request>,
    },
    Vcpu(Option<u32>),
    /// The guest's clock, in microseconds since it started.
    Clock(Option<u64>),
    /// The recording ends here, and there are no more holds.
    End,
}

const BUSES: [Bus; 2] = [Bus::Memory, Bus::Ports];
const REQUESTS: [Request; 2] = [Request::Work, Request::Power];

impl Hold {
    pub fn send(&self, stream: impl Write) -> io::Result<()> {
        send(
            stream,
            &match *self {
                Self::Look { progress, is_halt } => vec![0, progress, is_halt.into()],
                Self::Survey { bus, address } => vec![1, bus as u64, address],
                Self::Request(request) => vec![2, request as u64],
                Self::Identify(ref registers) => [&[3], &registers[..]].concat(),
                Self::ReadClock => vec![4],
                Self::HostInput => vec![5],
            },
        )
    }

    pub fn receive(stream: impl Read) -> io::Result<Self> {
        Ok(match receive(stream)?[..] {
            [0, progress, is_halt] => Self::Look { progress, is_halt: is_halt != 0 },
            [1, bus @ 0..2, address] => Self::Survey { bus: BUSES[bus as usize], address },
            [2, request @ 0..2] => Self::Request(REQUESTS[request as usize]),
            [3, ref registers @ ..] => Self::Identify(registers.into()),
            [4] => Self::ReadClock,
            [5] => Self::HostInput,
            _ => return Err(io::ErrorKind::InvalidData.into()),
        })
    }
}

impl Reply {
    pub fn send(&self, stream: impl Write) -> io::Result<()> {
        let (fields, optional) = match *self {
            Self::Go => (vec![0], None),
            Self::Until(progress) => (vec![1], progress),
            Self::Device { ref addresses, request } => {
                (vec![2, *addresses.start(), *addresses.end()], request.map(|it| it as u64))
            }
            Self::Vcpu(number) => (vec![3], number.map(u64::from)),
            Self::End => (vec![4], None),
            Self::Clock(micros) => (vec![5], micros),
        };
        send(stream, &[&fields[..], optional.as_slice()].concat())
    }

    pub fn receive(stream: impl Read) -> io::Result<Self> {
        Ok(match receive(stream)?[..] {
            [0] => Self::Go,
            [1, ref progress @ ..] => Self::Until(progress.first().copied()),
            [2, first, last, ref request @ ..] => Self::Device {
                addresses: first..=last,
                request: request.first().and_then(|&it| REQUESTS.get(it as usize).copied()),
            },
            [3, ref number @ ..] => Self::Vcpu(number.first().map(|&it| it as u32)),
            [4] => Self::End,
            [5, ref micros @ ..] => Self::Clock(micros.first().copied()),
            _ => return Err(io::ErrorKind::InvalidData.into()),
        })
    }
}

/// Each message is a list of numbers.
fn send(stream: impl Write, numbers: &[u64]) -> io::Result<()> {
    message::send(stream, |out| out.list(numbers, |out, &number| out.unsigned(number)))
}

fn receive(stream: impl Read) -> io::Result<Vec<u64>> {
    message::receive(stream, |input| input.list(Decoder::unsigned))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_message_comes_back_as_it_was_sent() {
        for hold in [
            Hold::Look { progress: u64::MAX, is_halt: true },
            Hold::Survey { bus: Bus::Ports, address: 0x604 },
            Hold::Request(Request::Power),
            Hold::Identify(vec![u64::MAX; 32]),
            Hold::ReadClock,
            Hold::HostInput,
        ] {
            let mut bytes = Vec::new();
            hold.send(&mut bytes).unwrap();
            assert_eq!(Hold::receive(&bytes[..]).unwrap(), hold);
        }
        for reply in [
            Reply::Go,
            Reply::Until(None),
            Reply::Until(Some(0)),
            Reply::Device { addresses: 0..=u64::MAX, request: None },
            Reply::Device { addresses: 5..=5, request: Some(Request::Work) },
            Reply::Vcpu(Some(0)),
            Reply::Vcpu(None),
            Reply::Clock(Some(7)),
            Reply::End,
        ] {
            let mut bytes = Vec::new();
            reply.send(&mut bytes).unwrap();
            assert_eq!(Reply::receive(&bytes[..]).unwrap(), reply);
        }
    }
}
